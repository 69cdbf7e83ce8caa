package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.cli.attend.MemoryPlan;
import io.github.ulysses4j.cli.console.Failures;
import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.ranks.Crew;
import io.github.ulysses4j.cli.ranks.Team;
import io.github.ulysses4j.memory.MemoryLimitException;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Measures every variant at every length, on one crew. Each point is a call of the crew, so threads
 * get a new world after one that ran out of memory. Every process runs the same sweep.
 */
final class Sweep {
  /** The warm-up takes the shortest length within these, so as to meet the points' own branches. */
  private static final long SHORTEST_WARM_UP = 1 << 10;

  private static final long LONGEST_WARM_UP = 4 << 10;
  private static final int WARM_UP_STEPS = 2;

  private final Plan plan;
  private final Crew crew;
  private final Progress progress;
  private @Nullable Hardware hardware;

  /**
   * What is to be measured.
   *
   * @param lengths rising
   * @param repeat the steps of each point, of which the quickest counts
   * @param warmUp the time after which the warm-up of a rank count starts no further round
   */
  record Plan(
      Workload workload,
      List<Variant> variants,
      List<Integer> rankCounts,
      List<Long> lengths,
      int repeat,
      Duration warmUp,
      long memoryLimit,
      boolean predicts) {
    int points() {
      return variants.size() * rankCounts.size() * lengths.size();
    }
  }

  /** A point's result, with the timeline of its last step if it ran. */
  record Finding(PointResult result, Optional<Timeline> timeline) {}

  private record Attempt(
      PointResult.Status status,
      String reason,
      @Nullable PointCost cost,
      Optional<Timeline> timeline) {
    static Attempt failed(PointResult.Status status, String reason) {
      return new Attempt(status, reason, null, Optional.empty());
    }
  }

  Sweep(Plan plan, Crew crew, Progress progress) {
    this.plan = plan;
    this.crew = crew;
    this.progress = progress;
  }

  /**
   * Warms up and calibrates. A calibration of cold kernels finds them far too slow, and its own
   * shapes make the JIT compile some anew, so the warm-up has a part on each side of it.
   */
  void prepare() throws IOException {
    warmUp(plan.warmUp());
    if (plan.predicts()) {
      calibrate();
      warmUp(plan.warmUp().dividedBy(3));
    }
  }

  /** Runs every variant on a short length, round after round, until the JIT has little to do. */
  private void warmUp(Duration limit) throws IOException {
    long usual = Math.clamp(plan.lengths().getFirst(), SHORTEST_WARM_UP, LONGEST_WARM_UP);
    long length = Math.min(usual, plan.lengths().getLast());
    var watch = new JitWatch(limit);
    var again = new AtomicBoolean(!limit.isZero());
    while (again.get()) {
      for (Variant variant : plan.variants()) {
        var point = new Point(variant, crew.deployment().ranks(), length);
        var _ = attempt(point, rules("warming up", WARM_UP_STEPS));
      }
      var _ =
          crew.call(
              team -> {
                again.set(team.broadcast(Boolean.class, watch::wantsAnotherRound));
                return Optional.empty();
              });
    }
  }

  /** Measures the figures that the cost model predicts from. None of them is a point's. */
  private void calibrate() throws IOException {
    hardware =
        crew.call(
                team -> {
                  if (team.isLeader()) {
                    progress.begin("calibrating the cost model", 0);
                  }
                  Hardware measured = plan.workload().calibrate(team, plan.memoryLimit());
                  return Optional.of(measured).filter(_ -> team.isLeader());
                })
            .orElse(null);
  }

  /** Hands over each point as it ends, in the leader's process. */
  void measure(Consumer<Finding> found) throws IOException {
    int ranks = crew.deployment().ranks();
    int number = plan.rankCounts().indexOf(ranks) * plan.points() / plan.rankCounts().size();
    for (long length : plan.lengths()) {
      for (Variant variant : plan.variants()) {
        var point = new Point(variant, ranks, length);
        String label = "%d/%d: %s".formatted(++number, plan.points(), point.describe());
        attempt(point, rules(label, plan.repeat()))
            .map(attempt -> finding(point, attempt))
            .ifPresent(found);
      }
    }
  }

  private Trial.Rules rules(String label, int steps) {
    return new Trial.Rules(label, steps, plan.memoryLimit(), plan.workload().waysOut());
  }

  private Finding finding(Point point, Attempt attempt) {
    double tokens =
        (double) point.length() * (double) plan.workload().shape().batch() * point.dataParallel();
    PointCost predicted =
        attempt.status() == PointResult.Status.UNSUPPORTED ? null : predict(point);
    return new Finding(
        new PointResult(
            point, tokens, attempt.status(), attempt.reason(), attempt.cost(), predicted),
        attempt.timeline());
  }

  private @Nullable PointCost predict(Point point) {
    try {
      return hardware == null ? null : plan.workload().predict(hardware, point);
    } catch (IllegalArgumentException _) {
      return null; // it ran out of memory before anything else could be refused
    }
  }

  private Optional<Attempt> attempt(Point point, Trial.Rules rules) throws IOException {
    try {
      return crew.call(team -> attemptOnRank(team, point, rules));
    } catch (RuntimeException e) {
      Throwable cause = Failures.unwrap(e);
      boolean lacksMemory =
          cause instanceof MemoryLimitException || cause instanceof OutOfMemoryError;
      if (!lacksMemory || crew.deployment().processes() > 1) {
        throw e;
      }
      return Optional.of(Attempt.failed(PointResult.Status.OUT_OF_MEMORY, reasonOf(cause)));
    }
  }

  private String reasonOf(Throwable lack) {
    return lack instanceof MemoryLimitException refusal
        ? MemoryPlan.advise(refusal, plan.workload().waysOut())
        : Failures.describe(lack);
  }

  private Optional<Attempt> attemptOnRank(Team team, Point point, Trial.Rules rules) {
    try (var trial = new Trial(team, point, rules, progress)) {
      trial.expect(0);
      Optional<PointCost> cost = plan.workload().measure(trial);
      cost.ifPresent(it -> trial.checkPeak(it.peakBytes()));
      return cost.map(it -> new Attempt(PointResult.Status.OK, "", it, trial.timeline()));
    } catch (PointSkipped e) {
      return Optional.of(Attempt.failed(e.status(), String.valueOf(e.getMessage())))
          .filter(_ -> team.isLeader());
    }
  }
}
