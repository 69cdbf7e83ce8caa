package io.github.ulysses4j.attention;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;

/** The kernel on the whole sequence of some heads, where the tensors lie. */
record OneRank(Problem problem, Heads heads) implements Algorithm {
  @Override
  public void forward(Work work, Qkv qkv, AttentionOutput into) {
    work.forward(problem.call(qkv, heads, problem.options()), into);
  }

  @Override
  public void backward(Work work, Qkv qkv, Upstream up, Gradients into) {
    Tensor dq = work.standIn(into.dq(), DType.F32);
    work.backward(problem.call(qkv, heads, problem.options()), up, Kv.of(into).withDq(dq), false);
    work.settle(into.dq(), dq);
  }
}
