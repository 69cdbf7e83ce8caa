package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionPass;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.ranks.CommonOptions;
import io.github.ulysses4j.cli.ranks.RankContext;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.MemoryPool;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.transformer.Refusal;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Supplier;
import java.util.stream.Stream;

/** One rank's part of a job: it loads its own tokens, times its passes and checks its results. */
public final class AttendPasses {

  /** Below this, an f32 lse is too coarse to hold the logarithm of the number of keys. */
  private static final double LOWEST_EXACT_LSE = -1e6;

  private final AttentionJob job;
  private final CommonOptions common;
  private final Communicator world;
  private final LocalAttention kernel;
  private final SequenceParallelAttention attention;
  private final TokenLayout layout;
  private final Progress progress;
  private final List<PassTiming> forward = new ArrayList<>();
  private final List<PassTiming> backward = new ArrayList<>();
  private AttentionOptions options;
  private double work;
  private long peakBytes;

  /**
   * What one rank ran and measured. The lists hold the timed repeats, in order.
   *
   * @param inexactRows how many rows see only keys that a mask or a bias gives a huge negative
   *     score
   */
  record Outcome(
      Strategy strategy,
      int ringSize,
      String kernel,
      int threads,
      List<PassTiming> forward,
      List<PassTiming> backward,
      long peakBytes,
      NonFiniteCounts nonFinite,
      long inexactRows,
      SampledCheckResult checkResult)
      implements Serializable {
    long computeNanos() {
      return Stream.concat(forward.stream(), backward.stream())
          .mapToLong(PassTiming::computeNanos)
          .sum();
    }
  }

  /** Refuses a job that the strategy cannot run. It makes no collective call. */
  AttendPasses(
      RankContext context,
      CommonOptions common,
      Scheme scheme,
      AttentionJob job,
      Progress progress) {
    this.job = InputShard.requireCountable(job);
    Refusal.require(
        job.dlse() == null || scheme.strategy() != Strategy.COLAI,
        "--strategy: The input has a dlse, but the colai strategy takes only the causal mask and a"
            + " scale. Any other strategy takes a gradient through the lse.");
    this.common = common;
    this.progress = progress;
    options = job.options();
    world = context.world();
    kernel = context.newKernel(progress::advance);
    attention = SequenceParallelAttention.of(scheme, world).withLocalAttention(kernel);
    layout = job.layoutFor(scheme, world.size());
  }

  TokenLayout layout() {
    return layout;
  }

  /** Returns the peak bytes that a run takes from the device's pool. It is quick for any size. */
  long poolBytes() {
    long bytes =
        Refusal.blaming(
            "--strategy", () -> attention.stepBytes(job.shape(), layout, job.options()));
    if (world.device() instanceof CudaDevice) {
      bytes += denseTerms().mapToLong(term -> MemoryPool.blockSize(term.byteSize())).sum();
    }
    return bytes + InputShard.poolBytes(job, layout, world.rank());
  }

  /**
   * Runs the passes, and returns the last results, which belong to the arena.
   *
   * @param work how many query-key pairs a pass visits in this process
   */
  ResultShard run(int repeats, double work, TensorArena arena) {
    this.work = work;
    MemoryPool pool = world.device().memory();
    pool.setLimit(common.memoryLimit);
    try (var inputs = TensorArena.on(world.device())) {
      InputShard shard = load(inputs);
      beginPhase("preparing", 0);
      var _ =
          Refusal.blaming(
              RankContext.JAVA_OPTIONS, () -> attention.prepare(job.shape(), layout, options));
      pool.resetPeak();

      if (repeats > 1) {
        stepAndDiscard(shard, " (warm-up)");
        forward.clear();
        backward.clear();
      }
      for (int repeat = 1; repeat < repeats; repeat++) {
        stepAndDiscard(shard, label(repeat, repeats));
      }
      ResultShard results = step(shard, label(repeats, repeats), arena);
      peakBytes = pool.peakBytes();
      return results;
    } finally {
      // A transport may need pool memory to send the reports and the output, and a tiny job's limit
      // has no room for that.
      pool.setLimit(Long.MAX_VALUE);
    }
  }

  /** Checks the results. {@code pairs} counts the whole job's visible query-key pairs. */
  Outcome outcome(ResultShard results, double pairs) {
    return new Outcome(
        attention.scheme().strategy(),
        attention.ringSize(job.shape()),
        usesKernel() ? kernel.name() : "cpu-matmul",
        world.device().workers().threads(),
        forward,
        backward,
        peakBytes,
        NonFiniteCounts.in(results),
        inexactRows(results.lse()),
        check(results, pairs));
  }

  private InputShard load(TensorArena arena) {
    beginPhase(job.inputs() instanceof RandomInputs ? "generating" : "loading", 0);
    if (world.device() instanceof CudaDevice) {
      uploadDenseTerms(arena);
    }
    return InputShard.load(job, layout, world.rank(), arena);
  }

  private Stream<Tensor> denseTerms() {
    return Stream.concat(job.options().mask().stream(), job.options().bias().stream());
  }

  /** The library would upload them from the host in every call, as part of the timed passes. */
  private void uploadDenseTerms(TensorArena arena) {
    options.mask().map(arena::copyOf).ifPresent(mask -> options = options.withMask(mask));
    Tensor bias = options.bias().map(arena::copyOf).orElse(null);
    if (bias != null) {
      options =
          options.hasTrainableBias() ? options.withTrainableBias(bias) : options.withBias(bias);
    }
  }

  private long inexactRows(Tensor lse) {
    return denseTerms().findAny().isEmpty()
        ? 0
        : TensorScan.count(lse, value -> Double.isFinite(value) && value < LOWEST_EXACT_LSE);
  }

  /** colai computes whole rows of scores with matrix products, and calls no attention kernel. */
  private boolean usesKernel() {
    return attention.scheme().strategy() != Strategy.COLAI;
  }

  private void stepAndDiscard(InputShard shard, String label) {
    try (var arena = TensorArena.on(world.device())) {
      var _ = step(shard, label, arena);
    }
  }

  private ResultShard step(InputShard shard, String label, TensorArena arena) {
    Supplier<AttentionPass> start =
        () -> attention.forward(shard.q(), shard.k(), shard.v(), layout, options, arena);
    try (AttentionPass pass = timed("forward" + label, forward, start)) {
      Tensor dout = shard.dout();
      Tensor dlse = shard.dlse();
      Gradients gradients =
          dout == null
              ? null
              : timed(
                  "backward" + label,
                  backward,
                  () -> dlse == null ? pass.backward(dout) : pass.backward(dout, dlse));
      return new ResultShard(pass.out(), pass.lse(), gradients);
    }
  }

  private <T> T timed(String phase, List<PassTiming> timings, Supplier<T> pass) {
    // Only the CPU's kernel reports progress.
    beginPhase(phase, usesKernel() && !(world.device() instanceof CudaDevice) ? work : 0);
    return PassTiming.measure(world, timings, pass);
  }

  private SampledCheckResult check(ResultShard results, double pairs) {
    if (!(job.inputs() instanceof RandomInputs inputs)) {
      return SampledCheckResult.NOTHING_CHECKED;
    }
    beginPhase("checking against float64", 0);
    return new SampledCheck(job, inputs, layout, world.rank(), results).run(pairs);
  }

  private void beginPhase(String phase, double work) {
    if (world.rank() == 0) {
      progress.begin(phase, work);
    }
  }

  private static String label(int repeat, int repeats) {
    return repeats == 1 ? "" : " (" + repeat + " of " + repeats + ")";
  }
}
