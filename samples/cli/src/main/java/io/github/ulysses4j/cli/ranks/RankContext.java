package io.github.ulysses4j.cli.ranks;

import io.github.ulysses4j.cli.console.BadInputException;
import io.github.ulysses4j.cli.console.CheckFailedException;
import io.github.ulysses4j.cli.console.Failures;
import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.SharedFailure;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.transformer.Refusal;
import java.io.Serializable;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.Objects;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * What one rank has of the others: its communicator, and ways to decide things with them. Rank 0 is
 * the leader, which alone prints and writes files. Only the rank's own thread uses it.
 */
public final class RankContext {
  private final Communicator world;
  private final CommandEnvironment env;

  private record StepStatus(int rank, int status, String message) implements Serializable {}

  RankContext(Communicator world, CommandEnvironment env) {
    this.world = world;
    this.env = env;
  }

  public Communicator world() {
    return world;
  }

  public CommandEnvironment env() {
    return env;
  }

  public boolean isLeader() {
    return world.rank() == 0;
  }

  /** Prints the leader's notices. */
  public void tell(List<String> notices) {
    if (isLeader()) {
      notices.forEach(env::tell);
    }
  }

  /** Returns all ranks' values on the leader, by rank, and none elsewhere. Every rank calls it. */
  public <T extends Serializable> List<T> gather(Class<T> type, T mine) {
    byte[][] all = world.allGatherBytes(Parcels.pack(mine));
    return isLeader() ? unpack(type, all) : List.of();
  }

  /** Returns on every rank what the supplier, which only the leader runs, gave there. */
  public <T extends Serializable> T broadcast(Class<T> type, Supplier<T> onLeader) {
    if (!isLeader()) {
      return receive(type);
    }
    T value = onLeader.get();
    var _ = world.broadcastBytes(Parcels.pack(value), 0);
    return value;
  }

  /** What {@link #broadcast} does on any rank but the leader. */
  public <T extends Serializable> T receive(Class<T> type) {
    return type.cast(Parcels.unpack(world.broadcastBytes(new byte[0], 0)));
  }

  /** As {@link #failTogether}, for a check that only the leader makes. */
  public void onLeader(Runnable check) {
    var _ =
        failTogether(
            () -> {
              if (isLeader()) {
                check.run();
              }
              return true;
            });
  }

  /**
   * Runs a step that makes no collective call and may refuse, and returns its result if no rank's
   * did. Every rank calls it. The world stays healthy, so a refusal ends the job in good order.
   *
   * @throws SharedFailure on every rank, for the first rank that refused
   */
  public <T> T failTogether(Supplier<T> step) {
    T result = null;
    var mine = new StepStatus(world.rank(), Failures.DONE, "");
    try {
      result = step.get();
    } catch (BadInputException | CheckFailedException | Refusal | UncheckedIOException e) {
      mine = new StepStatus(world.rank(), Failures.statusOf(e), Failures.describe(e));
    }
    StepStatus first = firstOf(unpack(StepStatus.class, world.allGatherBytes(Parcels.pack(mine))));
    if (first.status() != Failures.DONE) {
      discard(result);
      throw new SharedFailure(first.message(), first.status());
    }
    return Objects.requireNonNull(result);
  }

  private static <T> List<T> unpack(Class<T> type, byte[][] parcels) {
    return Stream.of(parcels).map(parcel -> type.cast(Parcels.unpack(parcel))).toList();
  }

  private static StepStatus firstOf(List<StepStatus> statuses) {
    return statuses.stream()
        .filter(status -> status.status() != Failures.DONE)
        .map(
            status ->
                status.rank() == 0
                    ? status
                    : new StepStatus(
                        status.rank(),
                        status.status(),
                        "On rank %d: %s".formatted(status.rank(), status.message())))
        .findFirst()
        .orElse(statuses.getFirst());
  }

  private static void discard(@Nullable Object result) {
    if (result instanceof AutoCloseable resource) {
      try {
        resource.close();
      } catch (Exception _) {
        // The refusal matters more.
      }
    }
  }
}
