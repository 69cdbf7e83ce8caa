package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.cli.console.Failures;
import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.ranks.MemoryCheck;
import io.github.ulysses4j.cli.ranks.RankContext;
import io.github.ulysses4j.cli.ranks.RankRunner;
import io.github.ulysses4j.memory.MemoryLimitException;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Measures every variant at every length, for one rank count. Each point is a separate {@link
 * RankRunner#call}, so thread ranks get a new communicator after a point runs out of memory. Every
 * process runs the same sweep.
 */
final class Sweep {
  /**
   * The warm-up uses the sweep's shortest length, clamped to these bounds, so that the JIT sees the
   * branches that the real points take.
   */
  private static final long SHORTEST_WARM_UP = 1 << 10;

  private static final long LONGEST_WARM_UP = 4 << 10;
  private static final int WARM_UP_STEPS = 2;

  private final Plan plan;
  private final RankRunner runner;
  private final Progress progress;
  private @Nullable Hardware hardware;

  /**
   * What is to be measured.
   *
   * @param lengths in ascending order
   * @param repeat how many steps each point runs; the fastest counts
   * @param warmUp the time after which the warm-up of a rank count starts no further round
   */
  record Plan(
      SweepWorkload workload,
      List<SweepVariant> variants,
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
  record MeasuredPoint(SweepPointResult result, Optional<StepTimeline> timeline) {}

  private record Attempt(
      SweepPointResult.Status status,
      String reason,
      @Nullable PointCost cost,
      Optional<StepTimeline> timeline) {
    static Attempt failed(SweepPointResult.Status status, String reason) {
      return new Attempt(status, reason, null, Optional.empty());
    }
  }

  Sweep(Plan plan, RankRunner runner, Progress progress) {
    this.plan = plan;
    this.runner = runner;
    this.progress = progress;
  }

  /**
   * Warms up, calibrates the cost model, and warms up again. Cold kernels would make the
   * calibration far too slow, and the calibration's shapes make the JIT recompile some of them.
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
    long clamped = Math.clamp(plan.lengths().getFirst(), SHORTEST_WARM_UP, LONGEST_WARM_UP);
    long length = Math.min(clamped, plan.lengths().getLast());
    var watch = new JitWarmUp(limit);
    var again = new AtomicBoolean(!limit.isZero());
    while (again.get()) {
      for (SweepVariant variant : plan.variants()) {
        var point = new SweepPoint(variant, runner.deployment().ranks(), length);
        var _ = attempt(point, settings("warming up", WARM_UP_STEPS));
      }
      runner.run(context -> again.set(context.broadcast(Boolean.class, watch::wantsAnotherRound)));
    }
  }

  /** Measures the hardware for the cost model. No point of the sweep is used for this. */
  private void calibrate() throws IOException {
    hardware =
        runner
            .call(
                context -> {
                  if (context.isLeader()) {
                    progress.begin("calibrating the cost model", 0);
                  }
                  Hardware measured = plan.workload().calibrate(context, plan.memoryLimit());
                  return Optional.of(measured).filter(_ -> context.isLeader());
                })
            .orElse(null);
  }

  /** Passes each finished point to {@code found}, in the leader's process only. */
  void measure(Consumer<MeasuredPoint> found) throws IOException {
    int ranks = runner.deployment().ranks();
    int number = plan.rankCounts().indexOf(ranks) * plan.points() / plan.rankCounts().size();
    for (long length : plan.lengths()) {
      for (SweepVariant variant : plan.variants()) {
        var point = new SweepPoint(variant, ranks, length);
        String label = "%d/%d: %s".formatted(++number, plan.points(), point.describe());
        attempt(point, settings(label, plan.repeat()))
            .map(attempt -> measuredPoint(point, attempt))
            .ifPresent(found);
      }
    }
  }

  private SweepPointRun.Settings settings(String label, int steps) {
    return new SweepPointRun.Settings(
        label, steps, plan.memoryLimit(), plan.workload().memoryAdvice());
  }

  private MeasuredPoint measuredPoint(SweepPoint point, Attempt attempt) {
    double tokens =
        (double) point.length() * (double) plan.workload().shape().batch() * point.dataParallel();
    PointCost predicted =
        attempt.status() == SweepPointResult.Status.UNSUPPORTED ? null : predict(point);
    return new MeasuredPoint(
        new SweepPointResult(
            point, tokens, attempt.status(), attempt.reason(), attempt.cost(), predicted),
        attempt.timeline());
  }

  private @Nullable PointCost predict(SweepPoint point) {
    try {
      return hardware == null ? null : plan.workload().predict(hardware, point);
    } catch (IllegalArgumentException _) {
      return null; // the point is unsupported too, but its lack of memory was found first
    }
  }

  private Optional<Attempt> attempt(SweepPoint point, SweepPointRun.Settings settings)
      throws IOException {
    try {
      return runner.call(context -> attemptOnRank(context, point, settings));
    } catch (RuntimeException e) {
      Throwable cause = Failures.unwrap(e);
      boolean lacksMemory =
          cause instanceof MemoryLimitException || cause instanceof OutOfMemoryError;
      if (!lacksMemory || runner.deployment().processes() > 1) {
        throw e;
      }
      return Optional.of(Attempt.failed(SweepPointResult.Status.OUT_OF_MEMORY, reasonOf(cause)));
    }
  }

  private String reasonOf(Throwable outOfMemory) {
    return outOfMemory instanceof MemoryLimitException refusal
        ? MemoryCheck.messageWithAdvice(refusal, plan.workload().memoryAdvice())
        : Failures.describe(outOfMemory);
  }

  private Optional<Attempt> attemptOnRank(
      RankContext context, SweepPoint point, SweepPointRun.Settings settings) {
    try (var pointRun = new SweepPointRun(context, point, settings, progress)) {
      pointRun.expect(0);
      Optional<PointCost> cost = plan.workload().measure(pointRun);
      cost.ifPresent(it -> pointRun.checkPeak(it.peakBytes()));
      return cost.map(it -> new Attempt(SweepPointResult.Status.OK, "", it, pointRun.timeline()));
    } catch (PointSkippedException e) {
      return Optional.of(Attempt.failed(e.status(), String.valueOf(e.getMessage())))
          .filter(_ -> context.isLeader());
    }
  }
}
