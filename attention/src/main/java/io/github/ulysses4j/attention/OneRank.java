package io.github.ulysses4j.attention;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;

/** What every strategy comes to on one rank: the kernel on the caller's tensors, with no copy. */
record OneRank(Problem problem) implements Algorithm {
  @Override
  public Runnable forward(Qkv qkv, AttentionOutput into, Allocator scratch) {
    return () -> problem.local().forward(call(qkv), into);
  }

  @Override
  public Runnable backward(Qkv qkv, Upstream up, Gradients into, Allocator scratch) {
    Tensor dq = scratch.standIn(into.dq(), DType.F32);
    return () -> {
      var gradients = Gradients.of(dq, into.dk(), into.dv());
      problem.local().backward(call(qkv), up.dout(), up.lse(), up.delta(), gradients, false);
      Allocator.settle(into.dq(), dq);
    };
  }

  private AttentionCall call(Qkv qkv) {
    return AttentionCall.of(qkv.q(), qkv.k(), qkv.v(), problem.options());
  }
}
