package io.github.ulysses4j.jmh.support;

import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.SplittableRandom;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;

/** The inputs and results of a forward and backward pass, each {@code [batch, seq, heads, dim]}. */
public record AttentionTensors(
    Tensor q, Tensor k, Tensor v, Tensor dout, AttentionOutput output, Gradients gradients) {

  /** Returns the whole sequence, with random inputs, and the results filled with NaN. */
  public static AttentionTensors random(CausalWorkload work, TensorArena arena) {
    return random(
        work.shape(), work.seq(), work.variant() == AttentionVariant.SPREAD ? 30 : 1, arena);
  }

  /** As the other {@code random}, with this standard deviation in q. */
  public static AttentionTensors random(
      AttentionShape shape, long seq, double deviation, TensorArena arena) {
    var random = new SplittableRandom(1);
    Supplier<Tensor> blank =
        () -> arena.allocate(shape.dtype(), shape.batch(), seq, shape.heads(), shape.dim());
    return withBlankResults(
        fillNormal(blank.get(), deviation, random),
        fillNormal(blank.get(), 1, random),
        fillNormal(blank.get(), 1, random),
        fillNormal(blank.get(), 1, random),
        arena);
  }

  public AttentionTensors withBiasGradient(Tensor dbias) {
    return new AttentionTensors(q, k, v, dout, output, gradients.withBiasGradient(dbias));
  }

  /** Returns views of the first tokens of one batch row, with the whole of dbias. */
  public AttentionTensors row(int row, long tokens) {
    UnaryOperator<Tensor> part = tensor -> tensor.slice(0, row, 1).slice(1, 0, tokens);
    Tensor lse = output.lse().slice(0, row, 1).slice(2, 0, tokens);
    var views =
        new AttentionTensors(
            part.apply(q),
            part.apply(k),
            part.apply(v),
            part.apply(dout),
            AttentionOutput.of(part.apply(output.out()), lse),
            Gradients.of(
                part.apply(gradients.dq()),
                part.apply(gradients.dk()),
                part.apply(gradients.dv())));
    return gradients.dbias().map(views::withBiasGradient).orElse(views);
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
    Tensor lse = arena.allocate(DType.F32, q.size(0), q.size(2), q.size(1)).fill(Double.NaN);
    var gradients = Gradients.of(blank.get(), blank.get(), blank.get());
    return new AttentionTensors(q, k, v, dout, AttentionOutput.of(blank.get(), lse), gradients);
  }

  private static Tensor fillNormal(Tensor tensor, double deviation, SplittableRandom random) {
    long seq = tensor.size(1);
    float[] token = new float[(int) (tensor.size(2) * tensor.size(3))];
    Tensor wrapped = Tensor.wrap(token, tensor.size(2), tensor.size(3));
    for (long at = 0; at < tensor.size(0) * seq; at++) {
      for (int i = 0; i < token.length; i++) {
        token[i] = (float) random.nextGaussian(0, deviation);
      }
      tensor.select(0, at / seq).select(0, at % seq).copyFrom(wrapped);
    }
    return tensor;
  }
}
