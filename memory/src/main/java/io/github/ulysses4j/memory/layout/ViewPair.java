package io.github.ulysses4j.memory.layout;

import io.github.ulysses4j.memory.Tensor;
import java.util.function.Consumer;
import java.util.function.Predicate;

/** The operands of a copy or an add. They have one shape, and the caller holds both open. */
public record ViewPair(Tensor target, Tensor source) {
  public boolean keepsType() {
    return target.dtype() == source.dtype();
  }

  /** Returns whether a copy is a single memcpy. */
  public boolean isPlainCopy() {
    CoalescedAxes axes = axes();
    return keepsType() && axes.count() == 1 && axes.isInnermostContiguous();
  }

  public CoalescedAxes axes() {
    return new CoalescedAxes(target, source);
  }

  /**
   * Halves the target's outermost axis until each piece passes {@code fits}, and gives the pieces
   * to the consumer. A single element must always pass.
   */
  public void split(Predicate<ViewPair> fits, Consumer<ViewPair> piece) {
    if (fits.test(this)) {
      piece.accept(this);
      return;
    }
    int outermost = -1;
    for (int axis = 0; axis < target.axes(); axis++) {
      if (target.size(axis) > 1
          && (outermost < 0 || target.stride(axis) > target.stride(outermost))) {
        outermost = axis;
      }
    }
    long half = target.size(outermost) / 2;
    slice(outermost, 0, half).split(fits, piece);
    slice(outermost, half, target.size(outermost) - half).split(fits, piece);
  }

  private ViewPair slice(int axis, long start, long length) {
    return new ViewPair(target.slice(axis, start, length), source.slice(axis, start, length));
  }
}
