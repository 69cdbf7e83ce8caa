package io.github.ulysses4j.attention.strategy;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.internal.AttentionProblem;
import io.github.ulysses4j.attention.internal.BackwardInputs;
import io.github.ulysses4j.attention.internal.ForwardResult;
import io.github.ulysses4j.attention.internal.Qkv;
import io.github.ulysses4j.memory.Tensor;
import org.jspecify.annotations.Nullable;

/** A forward and a backward pass of one strategy, with the work that all strategies share. */
public final class AttentionStep {
  private final AttentionOptions options;
  private final StrategyProgram program;

  public AttentionStep(Scheme scheme, AttentionProblem problem) {
    options = problem.options();
    program = StrategyProgram.of(scheme, problem);
  }

  public void forward(PassContext context, Qkv shard, ForwardResult into) {
    program.forward(context, shard, into);
  }

  /**
   * Computes delta and the sinks' gradient, and then runs the strategy.
   *
   * @param dlse the gradient that arrives through the lse, if any
   */
  public void backward(
      PassContext context,
      Qkv shard,
      ForwardResult result,
      Tensor dout,
      @Nullable Tensor dlse,
      Gradients into) {
    Tensor delta = context.allocate(F32, result.lse().shape());
    Runnable rowSums =
        () -> {
          AttentionOutput output = result.asOutput();
          if (dlse == null) {
            output.writeDelta(dout, delta);
          } else {
            output.writeDelta(dout, dlse, delta);
          }
          into.dsinks()
              .ifPresent(d -> output.writeSinkGradient(options.sinks().orElseThrow(), delta, d));
        };
    context.elementwise("row sums", rowSums, result.out(), dout);
    var upstream = new BackwardInputs(dout, result.lse(), delta);
    context.sumBiasGradientIn(
        into.dbias().orElse(null), () -> program.backward(context, shard, upstream, into));
  }
}
