package io.github.ulysses4j.gpucheck.timing;

import io.github.ulysses4j.gpucheck.process.Children;
import io.github.ulysses4j.gpucheck.process.Status;
import java.io.IOException;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/** Times contestants in turns, so that the GPU's clock and heat treat them alike. */
public final class Race {
  private static final int ROUNDS = 3;

  /** Calls this long are steady, and take too much time to repeat. */
  private static final double ONE_ROUND_SECONDS = 0.1;

  /** A turn that takes this long, and its FLOPs at the slowest rate, has hung. */
  private static final Duration SILENCE = Duration.ofSeconds(25);

  /** cuDNN compiles a kernel for each new shape. */
  private static final Duration PEERS_SILENCE = Duration.ofSeconds(60);

  private static final double SLOWEST_FLOPS = 2e13;
  private static final Duration TRAINING_LIMIT = Duration.ofMinutes(2);

  private final List<Contestant> contestants;
  private final @Nullable Contestant reserve;
  private final UnaryOperator<Duration> budget;
  private final boolean small;
  private boolean started;

  /**
   * Prepares a race.
   *
   * @param contestants ours, and then the peers
   * @param reserve who also runs, under its own name, wherever one of ours fails
   * @param budget turns the usual limit of a turn into the limit that it gets
   * @param small whether the problems are the emulator's
   */
  Race(
      List<Contestant> contestants,
      @Nullable Contestant reserve,
      UnaryOperator<Duration> budget,
      boolean small) {
    this.contestants = contestants;
    this.reserve = reserve;
    this.budget = budget;
    this.small = small;
  }

  /** Times one point. If the check's time ends before that is done, nobody has a result at it. */
  public PointResult run(Point point) throws IOException, InterruptedException {
    var results = new LinkedHashMap<Contestant, Measurement>();
    for (Contestant each : contestants) {
      if (each.takes(point)) {
        results.put(each, turn(each, point, true));
      }
    }
    boolean failed = results.values().stream().anyMatch(each -> each.status().isFailure());
    if (reserve != null && reserve.takes(point) && failed && hasTime()) {
      results.put(reserve, turn(reserve, point, true));
    }
    dropPeersThatDisagree(results);
    for (int round = 1; round < ROUNDS && areQuick(point, results); round++) {
      for (var entry : results.entrySet()) {
        if (entry.getValue().status() == Status.PASSED && hasTime()) {
          entry.setValue(entry.getValue().and(turn(entry.getKey(), point, false)));
        }
      }
    }
    // The end of the check's time is no contestant's failure, and must not take a peer out.
    if (!hasTime()) {
      results.replaceAll((each, _) -> each.missing(Status.TIMED_OUT, Children.NO_TIME));
    }
    return new PointResult(
        point.name(), point.flops(small), point.bytes(small), List.copyOf(results.values()));
  }

  /** Returns the builds that the peers have named. */
  public List<String> peerVersions() {
    return contestants.stream()
        .filter(each -> !each.isOurs())
        .flatMap(each -> each.version().stream())
        .toList();
  }

  /** Stops every process. */
  public void finish() throws InterruptedException {
    for (Contestant each : contestants) {
      each.stop();
    }
    if (reserve != null) {
      reserve.stop();
    }
  }

  private Measurement turn(Contestant contestant, Point point, boolean checks)
      throws IOException, InterruptedException {
    if (!started && hasTime()) {
      started = true;
      contestants.forEach(Contestant::start);
      for (Contestant each : contestants) {
        each.awaitReady();
      }
    }
    Duration limit = limitOf(contestant, point);
    return limit.isPositive()
        ? contestant.measure(point, checks, limit)
        : contestant.missing(Status.TIMED_OUT, Children.NO_TIME);
  }

  private boolean hasTime() {
    return budget.apply(SILENCE).isPositive();
  }

  private Duration limitOf(Contestant contestant, Point point) {
    Duration silence = contestant.isOurs() ? SILENCE : PEERS_SILENCE;
    return budget.apply(
        point.kind() == Point.Kind.TRAIN
            ? TRAINING_LIMIT
            : silence.plusSeconds((long) (point.flops(small) / SLOWEST_FLOPS)));
  }

  /** Our own results have been checked against float64, so a peer that differs is no yardstick. */
  private static void dropPeersThatDisagree(Map<Contestant, Measurement> results) {
    List<Measurement> ours = results.values().stream().filter(Measurement::ours).toList();
    results.replaceAll(
        (contestant, result) ->
            result.ours() || ours.stream().allMatch(result::agreesWith)
                ? result
                : contestant.missing(Status.FAILED, "Its result differs from ours."));
  }

  private static boolean areQuick(Point point, Map<Contestant, Measurement> results) {
    return point.kind() != Point.Kind.TRAIN
        && results.values().stream()
            .map(Measurement::seconds)
            .anyMatch(seconds -> seconds != null && seconds < ONE_ROUND_SECONDS);
  }
}
