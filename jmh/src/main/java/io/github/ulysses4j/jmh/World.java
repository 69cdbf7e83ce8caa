package io.github.ulysses4j.jmh;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.TensorArena;
import java.util.List;
import java.util.function.Consumer;

/** Ranks on a {@link Team}, each with an arena that lasts as long as they do. */
final class World implements AutoCloseable {
  private final List<Communicator> ranks;
  private final List<TensorArena> arenas;
  private final Team team;

  World(int size) {
    this(Ranks.of(size));
  }

  World(Ranks options) {
    this(options.connect());
  }

  /** Takes over these communicators. */
  World(List<Communicator> ranks) {
    this.ranks = ranks;
    arenas = ranks.stream().map(rank -> TensorArena.on(rank.device())).toList();
    team = new Team(ranks.size());
  }

  List<Communicator> ranks() {
    return ranks;
  }

  TensorArena arenaOf(Communicator rank) {
    return arenas.get(rank.rank());
  }

  /** Runs the body on every rank's thread, and waits for all. */
  void run(Consumer<Communicator> body) {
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
