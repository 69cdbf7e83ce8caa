package io.github.ulysses4j.gpucheck.timing;

import static io.github.ulysses4j.memory.DType.BF16;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.KvPages;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.gpucheck.workload.Problem;
import io.github.ulysses4j.gpucheck.workload.ResultCheck;
import io.github.ulysses4j.gpucheck.workload.Workload;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.Arrays;
import java.util.function.Supplier;

/**
 * A point's call of the public API, ready to be repeated.
 *
 * @param check throws unless the last call's result is right, and returns the probe
 * @param kernel names what the calls have run on
 */
record TimedCall(Runnable call, Supplier<float[]> check, Supplier<String> kernel) {
  /**
   * bf16 gradients carry the error of their own rounding, so drift is the stress step's to find.
   */
  private static final double DRIFT = 0.01;

  static TimedCall of(Point.Kind kind, Problem problem, Communicator world, TensorArena arena) {
    var work = new Workload(problem, 0, arena);
    AttentionOutput output = work.newOutput(BF16);
    var check = new ResultCheck(work, output);
    AttentionOptions options = problem.options();
    TokenLayout layout = problem.layout();
    Tensor q = work.q();
    Tensor k = work.k();
    Tensor v = work.v();
    // A kernel object names all that it has run, so this one gets the timed calls alone.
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
        Gradients into = work.newGradients(BF16);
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
              () -> output.out().copyFrom(q), () -> sameEnd(output.out(), q), () -> "copy");
      case TRAIN -> throw new IllegalArgumentException("A training step runs through the command.");
    };
  }

  private static float[] sameEnd(Tensor copy, Tensor original) {
    float[] last = copy.select(1, copy.size(1) - 1).toFloatArray();
    if (!Arrays.equals(last, original.select(1, copy.size(1) - 1).toFloatArray())) {
      throw new IllegalStateException("The copy differs from its original.");
    }
    return last;
  }
}
