package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.cli.console.TemporaryFile;
import io.github.ulysses4j.cli.ranks.RankContext;
import io.github.ulysses4j.collectives.Trace;
import io.github.ulysses4j.transformer.JsonObject;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.Optional;

/** Records what the ranks do from now on, for a {@link StepTimeline}. Every rank makes one. */
final class StepTrace implements AutoCloseable {
  /** The page holds a timeline for each strategy and rank count, and must stay quick to open. */
  private static final int MAX_EVENTS = 20_000;

  private static final int MIN_EVENTS_PER_RANK = 200;

  private final RankContext context;
  private final Trace trace;

  StepTrace(RankContext context) {
    this.context = context;
    int events = Math.max(MIN_EVENTS_PER_RANK, MAX_EVENTS / context.world().size());
    trace = Trace.start(context.world(), events);
  }

  /** Returns the timeline on the leader. Every rank calls it. */
  Optional<StepTimeline> finish() {
    try {
      if (!context.isLeader()) {
        trace.write(Path.of("")); // only rank 0's path is used
        return Optional.empty();
      }
      try (var file = TemporaryFile.create(".json")) {
        trace.write(file.path());
        return Optional.of(StepTimeline.of(JsonObject.read(file.path())));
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
