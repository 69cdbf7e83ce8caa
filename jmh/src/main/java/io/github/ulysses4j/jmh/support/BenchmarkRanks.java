package io.github.ulysses4j.jmh.support;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.TensorArena;
import java.util.List;
import java.util.function.Consumer;

/** Ranks that keep their threads between calls. Each has an arena that closes with them. */
public final class BenchmarkRanks implements AutoCloseable {
  private final List<Communicator> ranks;
  private final List<TensorArena> arenas;
  private final PersistentThreads threads;

  public BenchmarkRanks(int size) {
    this(Ranks.of(size).connect());
  }

  /** Takes ownership of these communicators. */
  public BenchmarkRanks(List<Communicator> ranks) {
    this.ranks = ranks;
    arenas = ranks.stream().map(rank -> TensorArena.on(rank.device())).toList();
    threads = new PersistentThreads(ranks.size());
  }

  public List<Communicator> ranks() {
    return ranks;
  }

  public TensorArena arenaOf(Communicator rank) {
    return arenas.get(rank.rank());
  }

  /** Runs the body on every rank's thread, and waits for all. */
  public void run(Consumer<Communicator> body) {
    threads.run(
        member -> {
          Communicator rank = ranks.get(member);
          try {
            body.accept(rank);
          } catch (RuntimeException | Error e) {
            throw rank.abort(e);
          }
        });
  }

  @Override
  public void close() {
    threads.close();
    arenas.forEach(TensorArena::close);
    ranks.forEach(Communicator::close);
  }
}
