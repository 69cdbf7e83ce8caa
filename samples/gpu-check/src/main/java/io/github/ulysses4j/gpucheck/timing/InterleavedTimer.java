package io.github.ulysses4j.gpucheck.timing;

import io.github.ulysses4j.gpucheck.process.ChildProcesses;
import io.github.ulysses4j.gpucheck.process.Status;
import java.io.IOException;
import java.time.Duration;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * Times several implementations in alternating rounds, so that changes in the GPU's clock rate and
 * temperature affect them all equally.
 */
public final class InterleavedTimer {
  private static final int ROUNDS = 3;

  /** If every implementation takes this long per call, one round is enough. */
  private static final double ONE_ROUND_SECONDS = 0.1;

  /** A peer that takes this many times as long as another cannot be the fastest. */
  private static final double OUTRUN = 1.5;

  /** A round has hung if it takes this long plus the time of its FLOPs at SLOWEST_FLOPS. */
  private static final Duration ROUND_LIMIT = Duration.ofSeconds(25);

  /** Peers get longer, because cuDNN and FlexAttention compile a kernel for each new shape. */
  private static final Duration PEER_ROUND_LIMIT = Duration.ofSeconds(60);

  private static final double SLOWEST_FLOPS = 2e13;
  private static final Duration TRAINING_LIMIT = Duration.ofMinutes(2);

  private final List<TimedImplementation> implementations;
  private final @Nullable TimedImplementation fallback;
  private final UnaryOperator<Duration> budget;
  private final boolean small;
  private boolean started;

  /**
   * Starts no process yet.
   *
   * @param implementations our variants, followed by the peers
   * @param fallback is also timed, under its own name, at any point where one of our variants fails
   * @param budget turns a default time limit into the limit that applies
   * @param small whether to use tiny problems, for the emulator
   */
  InterleavedTimer(
      List<TimedImplementation> implementations,
      @Nullable TimedImplementation fallback,
      UnaryOperator<Duration> budget,
      boolean small) {
    this.implementations = implementations;
    this.fallback = fallback;
    this.budget = budget;
    this.small = small;
  }

  /** Times one point. If the check runs out of time meanwhile, the point gets no times at all. */
  public PointTimings run(TimingPoint point) throws IOException, InterruptedException {
    double flops = point.flops(small); // counted once, since that reads all of a dense mask
    var results = new LinkedHashMap<TimedImplementation, Measurement>();
    for (TimedImplementation each : implementations) {
      if (each.supports(point)) {
        results.put(each, timeRound(each, point, flops, true));
      }
    }
    boolean failed = results.values().stream().anyMatch(each -> each.status().isFailure());
    if (fallback != null && fallback.supports(point) && failed && hasTime()) {
      results.put(fallback, timeRound(fallback, point, flops, true));
    }
    dropPeersThatDisagree(results);
    List<TimedImplementation> contenders = contenders(results);
    for (int round = 1; round < ROUNDS && areQuick(point, results); round++) {
      for (var entry : results.entrySet()) {
        if (contenders.contains(entry.getKey())
            && entry.getValue().status() == Status.PASSED
            && hasTime()) {
          entry.setValue(entry.getValue().and(timeRound(entry.getKey(), point, flops, false)));
        }
      }
    }
    // A point that was cut short could lack a peer, and would then flatter our speed.
    if (!hasTime()) {
      results.replaceAll((each, _) -> each.missing(Status.TIMED_OUT, ChildProcesses.NO_TIME));
    }
    return new PointTimings(point.name(), flops, point.bytes(small), List.copyOf(results.values()));
  }

  /** Returns a note of the version of each peer that has started. */
  public List<String> peerVersions() {
    return implementations.stream().flatMap(each -> each.version().stream()).toList();
  }

  /** Stops every process. */
  public void finish() throws InterruptedException {
    for (TimedImplementation each : implementations) {
      each.stop();
    }
    if (fallback != null) {
      fallback.stop();
    }
  }

  private Measurement timeRound(
      TimedImplementation implementation, TimingPoint point, double flops, boolean checks)
      throws IOException, InterruptedException {
    if (!started && hasTime()) {
      started = true;
      implementations.forEach(TimedImplementation::start);
      for (TimedImplementation each : implementations) {
        each.awaitReady();
      }
    }
    Duration limit = limitOf(implementation, point, flops);
    return limit.isPositive()
        ? implementation.measure(point, checks, limit)
        : implementation.missing(Status.TIMED_OUT, ChildProcesses.NO_TIME);
  }

  private boolean hasTime() {
    return budget.apply(ROUND_LIMIT).isPositive();
  }

  private Duration limitOf(TimedImplementation implementation, TimingPoint point, double flops) {
    Duration base = implementation.isOurs() ? ROUND_LIMIT : PEER_ROUND_LIMIT;
    Duration fixed = point.kind() == TimingPoint.Kind.TRAIN ? TRAINING_LIMIT : base;
    return budget.apply(fixed.plusSeconds((long) (flops / SLOWEST_FLOPS)));
  }

  /** Returns the implementations that get more rounds: ours, and the peers near the fastest. */
  private static List<TimedImplementation> contenders(
      Map<TimedImplementation, Measurement> results) {
    var peers = new HashMap<TimedImplementation, Double>();
    results.forEach(
        (each, result) -> {
          Double seconds = result.getSeconds();
          if (!each.isOurs() && seconds != null) {
            peers.put(each, seconds);
          }
        });
    double fastest = peers.values().stream().min(Double::compare).orElse(0.0);
    return results.keySet().stream()
        .filter(each -> peers.getOrDefault(each, 0.0) <= OUTRUN * fastest)
        .toList();
  }

  /** Our results have been checked against float64, so it is the peer that is wrong. */
  private static void dropPeersThatDisagree(Map<TimedImplementation, Measurement> results) {
    List<TimedImplementation> ours =
        results.keySet().stream().filter(TimedImplementation::isOurs).toList();
    results.replaceAll(
        (implementation, result) ->
            result.ours() || ours.stream().allMatch(implementation::agreesWith)
                ? result
                : implementation.missing(Status.FAILED, "Its result differs from ours."));
  }

  private static boolean areQuick(
      TimingPoint point, Map<TimedImplementation, Measurement> results) {
    return point.kind() != TimingPoint.Kind.TRAIN
        && results.values().stream()
            .map(Measurement::getSeconds)
            .anyMatch(seconds -> seconds != null && seconds < ONE_ROUND_SECONDS);
  }
}
