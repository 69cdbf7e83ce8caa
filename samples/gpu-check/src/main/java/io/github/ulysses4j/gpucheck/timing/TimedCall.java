package io.github.ulysses4j.gpucheck.timing;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.KvPages;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.gpucheck.workload.ProblemSpec;
import io.github.ulysses4j.gpucheck.workload.ProblemTensors;
import io.github.ulysses4j.gpucheck.workload.ResultCheck;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.Arrays;
import java.util.function.Supplier;

/**
 * The public API call that a point times, with its inputs set up.
 *
 * @param check throws unless the last call's result is right, and returns a few rows of it as the
 *     probe
 * @param kernel returns the name of the kernels that the calls ran on
 */
record TimedCall(Runnable call, Supplier<double[]> check, Supplier<String> kernel) {
  /** Loose, since bf16 gradients are rounded. The stress step checks drift in f32. */
  private static final double DRIFT = 0.01;

  static TimedCall of(
      TimingPoint.Kind kind, ProblemSpec problem, Communicator world, TensorArena arena) {
    var work = new ProblemTensors(problem, 0, arena);
    AttentionOutput output = work.newOutput(problem.dtype());
    var check = new ResultCheck(work, output);
    AttentionOptions options = work.newOptions();
    TokenLayout layout = problem.layout();
    Tensor q = work.q();
    Tensor k = work.k();
    Tensor v = work.v();
    // LocalAttention.name() lists every family that has run, so only the timed calls use this one.
    LocalAttention local = LocalAttention.on(world.device());
    var untimed = SequenceParallelAttention.ulysses(world);
    var timed = untimed.withLocalAttention(local);
    return switch (kind) {
      case FORWARD ->
          new TimedCall(
              () -> timed.forwardOnly(q, k, v, layout, options, output),
              check::forward,
              local::name);
      case BACKWARD -> {
        untimed.forwardOnly(q, k, v, layout, options, output);
        Gradients into = work.newGradients(problem.dtype());
        yield new TimedCall(
            () ->
                timed.backward(
                    q, k, v, output.out(), output.lse(), work.dout(), layout, options, into),
            () -> {
              var _ = check.forward();
              return check.backward(into, DRIFT);
            },
            local::name);
      }
      case DECODE -> {
        KvPages cache = KvPages.of(k, v, problem.keys());
        yield new TimedCall(() -> cache.attend(q, options, output), check::forward, () -> "decode");
      }
      case COPY ->
          new TimedCall(
              () -> output.out().copyFrom(q), () -> checkCopy(output.out(), q), () -> "copy");
      case TRAIN -> throw new IllegalArgumentException("A training step runs through the command.");
    };
  }

  private static double[] checkCopy(Tensor copy, Tensor original) {
    double[] last = ResultCheck.download(copy.select(1, copy.size(1) - 1));
    if (!Arrays.equals(last, ResultCheck.download(original.select(1, copy.size(1) - 1)))) {
      throw new IllegalStateException("The copy differs from its original.");
    }
    return last;
  }
}
