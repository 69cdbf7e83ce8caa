package io.github.ulysses4j.gpucheck.workload;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;

/** A problem's random inputs on a GPU. The arena owns them, and the result tensors made here. */
public final class ProblemTensors {
  final ProblemSpec problem;
  final TensorArena arena;
  final RandomRows q;
  final RandomRows k;
  final RandomRows v;
  final RandomRows dout;

  /** A nonzero {@code mean} in q and dout stops the terms of dK and dV from cancelling out. */
  public ProblemTensors(ProblemSpec problem, float mean, TensorArena arena) {
    this.problem = problem;
    this.arena = arena;
    q = new RandomRows(arena, 1, mean, problem.queries(), problem.heads(), problem.dim());
    k = new RandomRows(arena, 2, 0, problem.keys(), problem.kvHeads(), problem.dim());
    v = new RandomRows(arena, 3, 0, problem.keys(), problem.kvHeads(), problem.dim());
    dout = new RandomRows(arena, 4, mean, problem.queries(), problem.heads(), problem.dim());
  }

  public Tensor q() {
    return q.tensor;
  }

  public Tensor k() {
    return k.tensor;
  }

  public Tensor v() {
    return v.tensor;
  }

  public Tensor dout() {
    return dout.tensor;
  }

  /** Returns an output full of NaN, so that an element that a kernel fails to write is noticed. */
  public AttentionOutput newOutput(DType dtype) {
    return AttentionOutput.of(nan(dtype, q().shape()), newStatistic());
  }

  /** Returns a tensor of the shape of lse, full of NaN. */
  public Tensor newStatistic() {
    return nan(F32, 1, problem.heads(), problem.queries());
  }

  /** Returns gradients full of NaN. */
  public Gradients newGradients(DType dtype) {
    return Gradients.of(nan(dtype, q().shape()), nan(dtype, k().shape()), nan(dtype, v().shape()));
  }

  private Tensor nan(DType dtype, long... shape) {
    return arena.allocate(dtype, shape).fill(Double.NaN);
  }
}
