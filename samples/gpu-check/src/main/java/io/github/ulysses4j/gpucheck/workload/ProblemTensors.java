package io.github.ulysses4j.gpucheck.workload;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import org.jspecify.annotations.Nullable;

/** A problem's random inputs on a GPU. The arena owns them, and the result tensors made here. */
public final class ProblemTensors {
  final ProblemSpec problem;
  final TensorArena arena;
  final RandomRows q;
  final RandomRows k;
  final RandomRows v;
  final RandomRows dout;
  final @Nullable RelativeBias bias;

  /** A nonzero {@code mean} in q and dout stops the terms of dK and dV from cancelling out. */
  public ProblemTensors(ProblemSpec problem, float mean, TensorArena arena) {
    this.problem = problem;
    this.arena = arena;
    DType dtype = problem.dtype();
    int batch = problem.batch();
    int queries = problem.queries();
    int keys = problem.keys();
    int heads = problem.heads();
    q = new RandomRows(arena, dtype, 1, mean, batch, queries, heads, problem.dim());
    k = new RandomRows(arena, dtype, 2, 0, batch, keys, problem.kvHeads(), problem.dim());
    v =
        problem.feature() == Feature.LATENT
            ? k.firstColumns(problem.valueDim())
            : new RandomRows(
                arena, dtype, 3, 0, batch, keys, problem.kvHeads(), problem.valueDim());
    dout = new RandomRows(arena, dtype, 4, mean, batch, queries, heads, problem.valueDim());
    bias = problem.mask().kind().hasBias() ? new RelativeBias(arena, dtype, heads, keys) : null;
  }

  /** Returns the problem's options with their tensors on the GPU, so that no call uploads them. */
  public AttentionOptions newOptions() {
    AttentionOptions options = problem.options();
    if (options.blockMask().isPresent()) {
      options = options.withBlockMask(arena.copyOf(options.blockMask().get()), options.blockSize());
    }
    if (options.mask().isPresent()) {
      options = options.withMask(arena.copyOf(options.mask().get()));
    }
    if (bias == null) {
      return options;
    }
    return trainsBias() ? options.withTrainableBias(bias.tensor) : options.withBias(bias.tensor);
  }

  private boolean trainsBias() {
    return problem.mask().kind() == MaskKind.TRAINABLE_T5_BIAS;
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
    return nan(F32, problem.batch(), problem.heads(), problem.queries());
  }

  /** Returns gradients full of NaN. */
  public Gradients newGradients(DType dtype) {
    var gradients =
        Gradients.of(nan(dtype, q().shape()), nan(dtype, k().shape()), nan(dtype, v().shape()));
    return bias != null && trainsBias()
        ? gradients.withBiasGradient(nan(F32, bias.tensor.shape()))
        : gradients;
  }

  private Tensor nan(DType dtype, long... shape) {
    return arena.allocate(dtype, shape).fill(Double.NaN);
  }
}
