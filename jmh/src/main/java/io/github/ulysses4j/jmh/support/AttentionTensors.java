package io.github.ulysses4j.jmh.support;

import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.SplittableRandom;
import java.util.function.Supplier;

/** The inputs and results of a forward and backward pass, each {@code [1, seq, heads, dim]}. */
public record AttentionTensors(
    Tensor q, Tensor k, Tensor v, Tensor dout, AttentionOutput output, Gradients gradients) {

  /** Returns the whole sequence, with random inputs, and the results filled with NaN. */
  public static AttentionTensors random(CausalWorkload work, TensorArena arena) {
    var random = new SplittableRandom(1);
    return withBlankResults(
        normal(work, work.variant() == AttentionVariant.SPREAD ? 30 : 1, random, arena),
        normal(work, 1, random, arena),
        normal(work, 1, random, arena),
        normal(work, 1, random, arena),
        arena);
  }

  /** Returns a rank's shard of the inputs, with the results filled with NaN. */
  AttentionTensors shard(TokenLayout layout, int rank, TensorArena arena) {
    return withBlankResults(
        layout.shard(q, 1, rank, arena),
        layout.shard(k, 1, rank, arena),
        layout.shard(v, 1, rank, arena),
        layout.shard(dout, 1, rank, arena),
        arena);
  }

  /** Copies this rank's results to their positions in the whole sequence's tensors. */
  void unshard(TokenLayout layout, int rank, AttentionTensors whole) {
    layout.unshard(output.out(), 1, rank, whole.output.out());
    layout.unshard(output.lse(), 2, rank, whole.output.lse());
    layout.unshard(gradients.dq(), 1, rank, whole.gradients.dq());
    layout.unshard(gradients.dk(), 1, rank, whole.gradients.dk());
    layout.unshard(gradients.dv(), 1, rank, whole.gradients.dv());
  }

  private static AttentionTensors withBlankResults(
      Tensor q, Tensor k, Tensor v, Tensor dout, TensorArena arena) {
    Supplier<Tensor> blank = () -> arena.allocate(q.dtype(), q.shape()).fill(Double.NaN);
    Tensor lse = arena.allocate(DType.F32, 1, q.size(2), q.size(1)).fill(Double.NaN);
    var gradients = Gradients.of(blank.get(), blank.get(), blank.get());
    return new AttentionTensors(q, k, v, dout, AttentionOutput.of(blank.get(), lse), gradients);
  }

  private static Tensor normal(
      CausalWorkload work, double deviation, SplittableRandom random, TensorArena arena) {
    Tensor tensor = arena.allocate(work.dtype(), 1, work.seq(), work.heads(), work.dim());
    float[] token = new float[work.heads() * work.dim()];
    Tensor wrapped = Tensor.wrap(token, 1, work.heads(), work.dim());
    for (long position = 0; position < work.seq(); position++) {
      for (int i = 0; i < token.length; i++) {
        token[i] = (float) random.nextGaussian(0, deviation);
      }
      tensor.select(1, position).copyFrom(wrapped);
    }
    return tensor;
  }
}
