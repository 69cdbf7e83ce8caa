package io.github.ulysses4j.gpucheck.workload;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.AttentionOptions;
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
    DType dtype = problem.dtype();
    int queries = problem.queries();
    q = new RandomRows(arena, dtype, 1, mean, queries, problem.heads(), problem.dim());
    k = new RandomRows(arena, dtype, 2, 0, problem.keys(), problem.kvHeads(), problem.dim());
    v = new RandomRows(arena, dtype, 3, 0, problem.keys(), problem.kvHeads(), problem.valueDim());
    dout = new RandomRows(arena, dtype, 4, mean, queries, problem.heads(), problem.valueDim());
  }

  /** Returns the problem's options with any block mask on the GPU, so that no call uploads it. */
  public AttentionOptions newOptions() {
    AttentionOptions options = problem.options();
    return options
        .blockMask()
        .map(mask -> options.withBlockMask(arena.copyOf(mask), options.blockSize()))
        .orElse(options);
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
    return AttentionOutput.of(nan(dtype, dout().shape()), newStatistic());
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
