package io.github.ulysses4j.attention.internal;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.mask.VisibleRange;
import io.github.ulysses4j.attention.shape.HeadRange;
import io.github.ulysses4j.memory.DType;

/**
 * One layer's attention as one rank sees it: everything but the tensors. It has been checked.
 *
 * @param digests how many digests of the options' tensors the ranks compare before a pass
 */
public record AttentionProblem(
    int rank,
    AttentionShape shape,
    TokenLayout layout,
    AttentionOptions options,
    VisibleRange visible,
    int digests) {
  public AttentionProblem onRank(int other) {
    return new AttentionProblem(other, shape, layout, options, visible, digests);
  }

  /** Returns a kernel call on these query heads. K and V hold just the KV heads that those use. */
  public AttentionCall call(Qkv qkv, HeadRange heads, AttentionOptions callOptions) {
    return AttentionCall.of(qkv.q(), qkv.k(), qkv.v(), callOptions)
        .withHeads(heads.first(), shape.heads(), shape.kvHeads());
  }

  /** Returns whether anything but the causal mask and the tensors can hide distant keys. */
  public boolean hasLocalMask() {
    return !visible.mask().isOnlyBand()
        || options.windowLeft() != AttentionOptions.UNBOUNDED
        || options.windowRight() != AttentionOptions.UNBOUNDED;
  }

  /** Returns the shape of this rank's output. */
  public long[] outShape() {
    return new long[] {shape.batch(), layout.localLength(rank), shape.heads(), shape.valueDim()};
  }

  public Qkv allocateInputs(Allocator allocator) {
    DType dtype = shape.dtype();
    long batch = shape.batch();
    long keys = layout.keys().localLength(rank);
    return new Qkv(
        allocator.allocate(dtype, batch, layout.localLength(rank), shape.heads(), shape.dim()),
        allocator.allocate(dtype, batch, keys, shape.kvHeads(), shape.dim()),
        allocator.allocate(dtype, batch, keys, shape.kvHeads(), shape.valueDim()));
  }

  public ForwardResult allocateOutput(Allocator allocator) {
    return ForwardResult.allocate(allocator, shape.dtype(), outShape());
  }

  public Gradients allocateGradients(Allocator allocator) {
    Qkv like = allocateInputs(allocator);
    var gradients = Gradients.of(like.q(), like.k(), like.v());
    if (options.hasTrainableBias()) {
      gradients =
          gradients.withBiasGradient(allocator.allocate(F32, options.bias().orElseThrow().shape()));
    }
    return options.sinks().isEmpty()
        ? gradients
        : gradients.withSinkGradient(allocator.allocate(F32, shape.heads()));
  }

  @Override
  public String toString() {
    return shape + "; " + layout + "; " + options;
  }
}
