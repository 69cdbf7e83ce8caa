package io.github.ulysses4j.jmh.support;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.TensorArena;
import java.util.List;
import java.util.function.Consumer;

/** Ranks on a {@link PersistentThreads}, each with an arena that lasts as long as they do. */
public final class BenchmarkRanks implements AutoCloseable {
  private final List<Communicator> ranks;
  private final List<TensorArena> arenas;
  private final PersistentThreads team;

  public BenchmarkRanks(int size) {
    this(Ranks.of(size));
  }

  public BenchmarkRanks(Ranks options) {
    this(options.connect());
  }

  /** Takes over these communicators. */
  public BenchmarkRanks(List<Communicator> ranks) {
    this.ranks = ranks;
    arenas = ranks.stream().map(rank -> TensorArena.on(rank.device())).toList();
    team = new PersistentThreads(ranks.size());
  }

  public List<Communicator> ranks() {
    return ranks;
  }

  public TensorArena arenaOf(Communicator rank) {
    return arenas.get(rank.rank());
  }

  /** Runs the body on every rank's thread, and waits for all. */
  public void run(Consumer<Communicator> body) {
    team.run(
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
    team.close();
    arenas.forEach(TensorArena::close);
    ranks.forEach(Communicator::close);
  }
}
