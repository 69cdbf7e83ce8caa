package io.github.ulysses4j.jmh.cpu;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.jmh.support.AttentionTensors;
import io.github.ulysses4j.jmh.support.Float64Check;
import io.github.ulysses4j.jmh.support.MaskVariant;
import io.github.ulysses4j.jmh.support.MaskWorkload;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;

/** Both passes of one {@link MaskWorkload} in f32, through the public one-rank kernel. */
final class MaskedCall {
  private final MaskWorkload work;
  private final LocalAttention kernel;
  private final AttentionOptions options;
  private final Tensor delta;
  final AttentionTensors tensors;

  /** The GFLOP of a forward pass, counting only the visible query-key pairs. */
  final double forwardGflop;

  MaskedCall(MaskWorkload work, int dim, TensorArena arena) {
    this.work = work;
    kernel = LocalAttention.on(arena.device());
    options = work.options(arena);
    var shape = AttentionShape.of(DType.F32, work.batch(), work.heads(), dim);
    var layout = TokenLayout.contiguous(work.seq(), 1);
    AttentionTensors plain = AttentionTensors.random(shape, work.seq(), 1, arena);
    tensors =
        work.variant() == MaskVariant.TRAINABLE_BIAS
            ? plain.withBiasGradient(
                arena.allocate(DType.F32, options.bias().orElseThrow().shape()).fill(Double.NaN))
            : plain;
    delta = arena.copyOf(tensors.output().lse());
    forwardGflop = 4e-9 * dim * shape.visiblePairs(layout, options);
    kernel.prepare(shape, layout, options);
  }

  void forward() {
    forward(tensors, options);
  }

  void backward() {
    backward(tensors, options, delta);
  }

  /** The forward pass of right-padded causal rows, as one unpadded call for each row. */
  void forwardByRows() {
    for (int row = 0; row < work.batch(); row++) {
      forward(tensors.row(row, work.length(row)), AttentionOptions.causal());
    }
  }

  /** As {@link #forwardByRows}, for the backward pass. */
  void backwardByRows() {
    for (int row = 0; row < work.batch(); row++) {
      int length = work.length(row);
      Tensor rowDelta = delta.slice(0, row, 1).slice(2, 0, length);
      backward(tensors.row(row, length), AttentionOptions.causal(), rowDelta);
    }
  }

  private void forward(AttentionTensors of, AttentionOptions with) {
    kernel.forward(AttentionCall.of(of.q(), of.k(), of.v(), with), of.output());
  }

  private void backward(AttentionTensors of, AttentionOptions with, Tensor rowSums) {
    var call = AttentionCall.of(of.q(), of.k(), of.v(), with);
    of.output().writeDelta(of.dout(), rowSums);
    kernel.backward(call, of.dout(), of.output().lse(), rowSums, of.gradients(), false);
  }

  /** Checks the results of the last passes against float64. */
  void check() {
    for (int row = 0; row < work.batch(); row++) {
      Float64Check.check(work.terms(row), tensors.row(row, work.seq()), /* backward= */ true);
    }
  }
}
