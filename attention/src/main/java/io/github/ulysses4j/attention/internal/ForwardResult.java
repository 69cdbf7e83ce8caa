package io.github.ulysses4j.attention.internal;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.shape.Axes;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.function.UnaryOperator;

/**
 * The tensors of an {@link AttentionOutput}, without its checks, for slicing inside the library.
 *
 * @param out {@code [batch, seq, heads, valueDim]}
 * @param lse f32 {@code [batch, heads, seq]}
 */
public record ForwardResult(Tensor out, Tensor lse) {
  public static ForwardResult of(AttentionOutput output) {
    return new ForwardResult(output.out(), output.lse());
  }

  /** Allocates an output of this type and shape, with its log-sum-exp. */
  public static ForwardResult allocate(Allocator allocator, DType dtype, long... shape) {
    return new ForwardResult(
        allocator.allocate(dtype, shape), allocator.allocate(F32, shape[0], shape[2], shape[1]));
  }

  public ForwardResult map(UnaryOperator<Tensor> view) {
    return new ForwardResult(view.apply(out), view.apply(lse));
  }

  public ForwardResult tokens(long start, long length) {
    return map(each -> each.slice(Axes.seq(each), start, length));
  }

  /** Merges in the result of the same queries over other keys. */
  public void merge(ForwardResult other) {
    asOutput().merge(other.asOutput());
  }

  public AttentionOutput asOutput() {
    return AttentionOutput.of(out, lse);
  }

  public Tensor[] tensors() {
    return new Tensor[] {out, lse};
  }
}
