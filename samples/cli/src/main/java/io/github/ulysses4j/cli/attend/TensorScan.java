package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.transformer.Refusal;
import java.util.Arrays;
import java.util.function.DoublePredicate;
import java.util.function.LongConsumer;

/** Searches a tensor of any size, type and device, whose values it reads as f32. */
final class TensorScan {
  private static final long MAX_ELEMENTS_PER_COPY = 1 << 18;

  private TensorScan() {}

  /** Reports the row-major index of each value that matches, in order. */
  static void find(Tensor values, DoublePredicate matches, LongConsumer found) {
    find(values, 0, matches, found);
  }

  static long count(Tensor values, DoublePredicate matches) {
    long[] count = {0};
    find(values, matches, _ -> count[0]++);
    return count[0];
  }

  /** Refuses the first value of a host tensor that is not allowed, with its index and the rule. */
  static void requireAll(InputRole role, Tensor values, DoublePredicate allowed, String rule) {
    find(
        values,
        allowed.negate(),
        flat -> {
          long[] index = indexOf(flat, values.shape());
          double value = values.get(index);
          throw new Refusal(
              "%s holds %s at %s, but %s",
              role,
              values.dtype().isFloatingPoint() ? Float.toString((float) value) : (long) value,
              Arrays.toString(index),
              rule);
        });
  }

  private static void find(Tensor values, long first, DoublePredicate matches, LongConsumer found) {
    if (values.elementCount() > MAX_ELEMENTS_PER_COPY) {
      int axis = 0;
      while (values.size(axis) == 1) {
        axis++;
      }
      long half = values.size(axis) / 2;
      Tensor front = values.slice(axis, 0, half);
      Tensor back = values.slice(axis, half, values.size(axis) - half);
      find(front, first, matches, found);
      find(back, first + front.elementCount(), matches, found);
      return;
    }
    float[] piece = values.toFloatArray();
    for (int i = 0; i < piece.length; i++) {
      if (matches.test(piece[i])) {
        found.accept(first + i);
      }
    }
  }

  private static long[] indexOf(long flat, long[] shape) {
    long[] index = new long[shape.length];
    long rest = flat;
    for (int axis = shape.length - 1; axis >= 0; axis--) {
      index[axis] = rest % shape[axis];
      rest /= shape[axis];
    }
    return index;
  }
}
