package io.github.ulysses4j.cli.compare;

import static io.github.ulysses4j.cli.compare.SweepPointResult.Status.OUT_OF_MEMORY;
import static io.github.ulysses4j.cli.compare.SweepPointResult.Status.UNSUPPORTED;

import io.github.ulysses4j.attention.AttentionPass;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.cli.attend.AttentionJob;
import io.github.ulysses4j.cli.attend.InputShard;
import io.github.ulysses4j.cli.attend.PassTiming;
import io.github.ulysses4j.cli.attend.RandomInputs;
import io.github.ulysses4j.cli.attend.ResultShard;
import io.github.ulysses4j.cli.attend.SampledCheck;
import io.github.ulysses4j.cli.attend.SampledCheckResult;
import io.github.ulysses4j.cli.ranks.RankContext;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.transformer.Refusal;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Supplier;

/**
 * Runs one point of an {@link AttentionSweepWorkload} on one rank: it times the steps, and checks
 * the last step's results.
 */
final class AttentionSteps {
  private final SweepPointRun pointRun;
  private final RankContext context;
  private final Communicator world;
  private final int rankInGroup;
  private final AttentionJob job;
  private final SequenceParallelAttention attention;
  private final TokenLayout layout;
  private final List<PassTiming> steps = new ArrayList<>();

  private record Outcome(List<PassTiming> steps, long peakBytes, SampledCheckResult checkResult)
      implements Serializable {}

  /** Skips a point that cannot run or fit. {@code group} is the ranks that share a sequence. */
  AttentionSteps(SweepPointRun pointRun, Communicator group, AttentionJob job) {
    this.pointRun = pointRun;
    context = pointRun.context();
    world = context.world();
    rankInGroup = group.rank();
    this.job =
        PointSkippedException.unless(
            OUT_OF_MEMORY, () -> context.failTogether(() -> InputShard.requireCountable(job)));
    LocalAttention kernel = context.failTogether(() -> context.newKernel(pointRun::advance));
    attention =
        supported(() -> pointRun.point().variant().attention(group).withLocalAttention(kernel));
    layout = supported(() -> attention.layout(job.queries()));
    long stepBytes = supported(() -> attention.stepBytes(job.shape(), layout, job.options()));
    pointRun.checkMemory(stepBytes + InputShard.poolBytes(job, layout, rankInGroup));
  }

  /** Returns a call's result, or skips the point as unsupported if the library rejects the call. */
  private <T> T supported(Supplier<T> call) {
    return PointSkippedException.unless(
        UNSUPPORTED, () -> context.failTogether(() -> Refusal.blamingInput(call)));
  }

  /** Returns the quickest step's cost, on the leader. */
  Optional<PointCost> run() {
    List<Outcome> outcomes = context.gather(Outcome.class, takeSteps());
    context.onLeader(() -> outcomes.forEach(outcome -> outcome.checkResult().requirePassed()));
    if (!context.isLeader()) {
      return Optional.empty();
    }
    PassTiming best = PassTiming.best(outcomes.stream().map(Outcome::steps).toList());
    double waited = best.communicationNanos() / 1e9;
    long peak = outcomes.stream().mapToLong(Outcome::peakBytes).max().orElseThrow();
    return Optional.of(new PointCost(best.seconds(), waited, waited, peak));
  }

  private Outcome takeSteps() {
    double pairs =
        job.shape().visiblePairs(TokenLayout.contiguous(job.queries(), 1), job.options());
    int count = pointRun.settings().steps();
    // Only the CPU's kernel reports progress, and it does so in both passes.
    boolean reports =
        pointRun.point().variant().usesKernel() && !(world.device() instanceof CudaDevice);
    pointRun.expect(
        reports
            ? 2 * pairs * count * pointRun.point().dataParallel() / context.env().processes()
            : 0);

    try (var arena = TensorArena.on(world.device())) {
      InputShard shard = InputShard.load(job, layout, rankInGroup, arena);
      var _ =
          Refusal.blaming(
              RankContext.JAVA_OPTIONS,
              () -> attention.prepare(job.shape(), layout, job.options()));
      world.device().memory().resetPeak();
      for (int step = 1; step < count; step++) {
        try (var discarded = TensorArena.on(world.device())) {
          var _ = step(step, shard, discarded);
        }
      }
      ResultShard results = step(count, shard, arena);
      long peakBytes = world.device().memory().peakBytes();
      pointRun.afterSteps();
      return new Outcome(steps, peakBytes, check(results, pairs));
    }
  }

  /** Timed on the whole world, so ranks also run at the same time with sequence parallelism off. */
  private ResultShard step(int number, InputShard shard, TensorArena arena) {
    world.device().synchronize();
    pointRun.beforeStep(number);
    return PassTiming.measure(world, steps, () -> passes(shard, arena));
  }

  private ResultShard passes(InputShard shard, TensorArena arena) {
    try (var _ = world.span("forward and backward");
        AttentionPass pass =
            attention.forward(shard.q(), shard.k(), shard.v(), layout, job.options(), arena)) {
      return new ResultShard(
          pass.out(), pass.lse(), pass.backward(Objects.requireNonNull(shard.dout())));
    }
  }

  /** With sequence parallelism off, all ranks have the same inputs, so only rank 0 is checked. */
  private SampledCheckResult check(ResultShard results, double pairs) {
    return world.rank() == rankInGroup
        ? new SampledCheck(job, (RandomInputs) job.inputs(), layout, rankInGroup, results)
            .run(pairs)
        : SampledCheckResult.NOTHING_CHECKED;
  }
}
