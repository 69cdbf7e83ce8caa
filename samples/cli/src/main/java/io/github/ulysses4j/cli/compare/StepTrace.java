package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.cli.console.TemporaryFile;
import io.github.ulysses4j.cli.ranks.Team;
import io.github.ulysses4j.collectives.Trace;
import io.github.ulysses4j.transformer.JsonObject;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.Optional;

/** Records what the ranks do from now on, for a {@link Timeline}. Every rank makes one. */
final class StepTrace implements AutoCloseable {
  /** The page holds a timeline for each strategy and rank count, and must stay quick to open. */
  private static final int EVENTS_IN_ALL = 20_000;

  private static final int FEWEST_EVENTS_A_RANK = 200;

  private final Team team;
  private final Trace trace;

  StepTrace(Team team) {
    this.team = team;
    int events = Math.max(FEWEST_EVENTS_A_RANK, EVENTS_IN_ALL / team.world().size());
    trace = Trace.start(team.world(), events);
  }

  /** Returns the timeline on the leader. Every rank calls it. */
  Optional<Timeline> finish() {
    try {
      if (!team.isLeader()) {
        trace.write(Path.of("")); // only rank 0's path is used
        return Optional.empty();
      }
      try (var file = TemporaryFile.create(".json")) {
        trace.write(file.path());
        return Optional.of(Timeline.of(JsonObject.read(file.path())));
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  @Override
  public void close() {
    trace.close();
  }
}
