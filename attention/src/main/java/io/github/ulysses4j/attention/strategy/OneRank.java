package io.github.ulysses4j.attention.strategy;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.internal.AttentionProblem;
import io.github.ulysses4j.attention.internal.BackwardInputs;
import io.github.ulysses4j.attention.internal.ForwardResult;
import io.github.ulysses4j.attention.internal.Kv;
import io.github.ulysses4j.attention.internal.MergingAttention;
import io.github.ulysses4j.attention.internal.Qkv;
import io.github.ulysses4j.attention.shape.HeadRange;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;

/** No communication: one kernel call on the whole sequence of some heads. */
record OneRank(AttentionProblem problem, HeadRange heads) implements StrategyProgram {
  @Override
  public void forward(PassContext context, Qkv qkv, ForwardResult into) {
    context.forward(problem.call(qkv, heads, problem.options()), into);
  }

  @Override
  public Tensor scratchForDq(PassContext context, Tensor q, Tensor dout) {
    return context.kernelMerges()
            && !context.sumsBiasGradient()
            && MergingAttention.canOverwriteDout(problem.shape(), problem.options())
        ? dout
        : context.allocate(dqType(context), q.shape());
  }

  /** A merging kernel sums dQ in f32 by itself. */
  private DType dqType(PassContext context) {
    return context.kernelMerges() && !context.sumsBiasGradient()
        ? problem.shape().dtype()
        : DType.F32;
  }

  @Override
  public void backward(PassContext context, Qkv qkv, BackwardInputs upstream, Gradients into) {
    Tensor dq = context.bufferFor(into.dq(), dqType(context));
    AttentionCall call = problem.call(qkv, heads, problem.options());
    if (context.wroteBiasGradient()) {
      // Earlier calls have written to the bias's gradient, and a kernel adds to all or to none.
      Kv dkv = Kv.of(into).map(each -> context.zero(context.bufferFor(each, DType.F32)));
      context.addGradients(call, upstream, dkv.withDq(context.zero(dq)));
      Kv.of(into).zip(dkv, context::writeBack);
    } else {
      context.replaceGradients(call, upstream, Kv.of(into).withDq(dq));
    }
    context.writeBack(into.dq(), dq);
  }
}
