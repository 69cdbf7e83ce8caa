package io.github.ulysses4j.memory.layout;

import io.github.ulysses4j.memory.DType;
import java.math.BigInteger;
import java.util.Arrays;

/** The shape, strides and storage offset of a tensor, all counted in elements. Immutable. */
public final class Geometry {
  public final long[] shape;
  public final long[] strides;
  public final long offset;

  /** The number of elements, or {@code Long.MAX_VALUE} for a placeholder that has more. */
  public final long count;

  /** False if no two elements can share an address. That is the usual case, and skips a search. */
  private final boolean mayRepeat;

  private Geometry(long[] shape, long[] strides, long offset, boolean mayRepeat) {
    this.mayRepeat = mayRepeat;
    this.shape = shape;
    this.strides = strides;
    this.offset = offset;
    long product = 1;
    for (long size : shape) {
      product = saturatedProduct(product, size);
    }
    this.count = product;
  }

  /** Returns the row-major geometry of a shape whose bytes a long can count. */
  public static Geometry contiguous(long[] shape) {
    return unbounded(shape).checkSize();
  }

  /** As {@link #contiguous}, for a placeholder: any size is allowed, and strides may wrap. */
  public static Geometry unbounded(long[] shape) {
    long[] own = checkNotNegative(shape.clone());
    long[] strides = new long[own.length];
    long stride = 1;
    for (int axis = own.length - 1; axis >= 0; axis--) {
      strides[axis] = stride;
      stride *= Math.max(1, own[axis]);
    }
    return new Geometry(own, strides, 0, false);
  }

  public static Geometry strided(long[] shape, long[] strides) {
    if (strides.length != shape.length || Arrays.stream(strides).anyMatch(s -> s < 0)) {
      throw new IllegalArgumentException(
          "Strides %s do not suit shape %s. Give one for each axis, in elements, none negative."
              .formatted(Arrays.toString(strides), Arrays.toString(shape)));
    }
    var given = new Geometry(checkNotNegative(shape.clone()), strides.clone(), 0, true).checkSize();
    return new Geometry(given.shape, given.strides, 0, given.repeatsElements());
  }

  /** Multiplies two numbers that are not negative, stopping at {@code Long.MAX_VALUE}. */
  public static long saturatedProduct(long a, long b) {
    long product = a * b;
    return Math.multiplyHigh(a, b) == 0 && product >= 0 ? product : Long.MAX_VALUE;
  }

  private static long[] checkNotNegative(long[] shape) {
    for (long size : shape) {
      if (size < 0) {
        throw new IllegalArgumentException(
            "Shape %s has a negative size. Sizes must be 0 or more."
                .formatted(Arrays.toString(shape)));
      }
    }
    return shape;
  }

  /** Empty axes count as 1 here, as they do in the strides. The widest element has eight bytes. */
  private Geometry checkSize() {
    long bytes = Long.BYTES;
    for (long size : shape) {
      bytes = saturatedProduct(bytes, Math.max(1, size));
    }
    if (bytes == Long.MAX_VALUE) {
      throw tooLarge(shape);
    }
    return this;
  }

  private static IllegalArgumentException tooLarge(long[] shape) {
    return new IllegalArgumentException(
        "Shape %s spans more bytes than a long can count. Check its sizes and strides."
            .formatted(Arrays.toString(shape)));
  }

  /** Returns the bytes from the first element to the end of the last. */
  public long spanBytes(DType dtype) {
    if (count == 0) {
      return 0;
    }
    try {
      long span = 1;
      for (int axis = 0; axis < shape.length; axis++) {
        span = Math.addExact(span, Math.multiplyExact(shape[axis] - 1, strides[axis]));
      }
      return Math.multiplyExact(span, dtype.byteSize());
    } catch (ArithmeticException e) {
      throw tooLarge(shape);
    }
  }

  /** Refuses a view that reaches past the caller's memory. */
  public void checkFits(DType dtype, String memory, long bytes) {
    long needed = spanBytes(dtype);
    if (needed > bytes) {
      throw new IllegalArgumentException(
          ("%s%s with strides %s spans %d bytes, but the %s has %d."
                  + " Check the type and the shape, and that any strides count elements, not bytes.")
              .formatted(dtype, this, Arrays.toString(strides), needed, memory, bytes));
    }
  }

  public Geometry expand(long[] sizes) {
    boolean fits = sizes.length == shape.length;
    long[] steps = strides.clone();
    for (int axis = 0; fits && axis < shape.length; axis++) {
      fits = sizes[axis] == shape[axis] || shape[axis] == 1;
      steps[axis] = sizes[axis] == shape[axis] ? steps[axis] : 0;
    }
    if (!fits) {
      throw new IllegalArgumentException(
          "Cannot expand shape %s to %s: only axes of size 1 can change. Add axes with unsqueeze."
              .formatted(this, Arrays.toString(sizes)));
    }
    Geometry repeated = strided(sizes, steps);
    return new Geometry(repeated.shape, repeated.strides, offset, repeated.mayRepeat);
  }

  public boolean isContiguous() {
    long expected = 1;
    for (int axis = shape.length - 1; axis >= 0 && count > 0; axis--) {
      if (shape[axis] > 1 && strides[axis] != expected) {
        return false;
      }
      expected *= shape[axis];
    }
    return true;
  }

  /** Returns whether several elements share one address, as they do under a stride of 0. */
  public boolean repeatsElements() {
    for (int axis = 0; mayRepeat && count > 0 && axis < shape.length; axis++) {
      if (shape[axis] > 1 && (strides[axis] == 0 || laterAxesCancel(axis))) {
        return true;
      }
    }
    return false;
  }

  /** Returns whether some steps along this axis can be cancelled by steps along the later axes. */
  private boolean laterAxesCancel(int axis) {
    var sums = new StrideSumSearch();
    sums.add(strides[axis], 1, shape[axis] - 1);
    for (int later = axis + 1; later < shape.length; later++) {
      sums.add(strides[later], 1 - shape[later], shape[later] - 1);
    }
    return sums.canReach(0, 0);
  }

  public int checkAxis(int axis) {
    if (axis < 0 || axis >= shape.length) {
      throw new IndexOutOfBoundsException(
          "Shape %s has no axis %d. Axes count from 0.".formatted(this, axis));
    }
    return axis;
  }

  private void checkRange(int axis, long start, long length) {
    if (start < 0 || length < 0 || length > shape[checkAxis(axis)] - start) {
      throw new IndexOutOfBoundsException(
          "A range of %d from index %d does not fit axis %d of shape %s."
              .formatted(length, start, axis, this));
    }
  }

  public long offsetOf(long[] index) {
    if (index.length != shape.length) {
      throw new IllegalArgumentException(
          "Index %s does not suit shape %s. Give one number for each axis."
              .formatted(Arrays.toString(index), this));
    }
    long at = offset;
    for (int axis = 0; axis < shape.length; axis++) {
      checkRange(axis, index[axis], 1);
      at += index[axis] * strides[axis];
    }
    return at;
  }

  public Geometry slice(int axis, long start, long length) {
    checkRange(axis, start, length);
    long[] sliced = shape.clone();
    sliced[axis] = length;
    return new Geometry(sliced, strides, offset + start * strides[axis], mayRepeat);
  }

  public Geometry select(int axis, long index) {
    checkRange(axis, index, 1);
    return new Geometry(
        without(shape, axis), without(strides, axis), offset + index * strides[axis], mayRepeat);
  }

  public Geometry unsqueeze(int axis) {
    if (axis != shape.length) {
      checkAxis(axis);
    }
    return new Geometry(with(shape, axis, 1), with(strides, axis, 1), offset, mayRepeat);
  }

  /** Broadcasts along a new first axis, whose stride is 0. */
  public Geometry repeated(long times) {
    return new Geometry(with(shape, 0, times), with(strides, 0, 0), offset, true).checkSize();
  }

  public Geometry transpose(int a, int b) {
    return new Geometry(
        swapped(shape, checkAxis(a), checkAxis(b)), swapped(strides, a, b), offset, mayRepeat);
  }

  /** Returns the same elements with the shape and strides of a row-major geometry. */
  public Geometry reshape(Geometry target) {
    if (target.count != count
        || (count == Long.MAX_VALUE && !exactCount().equals(target.exactCount()))) {
      throw new IllegalArgumentException(
          "Shape %s has %d elements and %s has %d, but a view must keep them all."
              .formatted(this, exactCount(), target, target.exactCount()));
    }
    if (!isContiguous()) {
      throw new IllegalArgumentException(
          "Shape %s with strides %s is not contiguous, so it cannot be reshaped. Copy it first."
              .formatted(this, Arrays.toString(strides)));
    }
    return new Geometry(target.shape, target.strides, offset, false);
  }

  private BigInteger exactCount() {
    return Arrays.stream(shape)
        .mapToObj(BigInteger::valueOf)
        .reduce(BigInteger.ONE, BigInteger::multiply);
  }

  private static long[] without(long[] values, int axis) {
    long[] result = Arrays.copyOf(values, values.length - 1);
    System.arraycopy(values, axis + 1, result, axis, result.length - axis);
    return result;
  }

  private static long[] with(long[] values, int axis, long value) {
    long[] result = Arrays.copyOf(values, values.length + 1);
    System.arraycopy(values, axis, result, axis + 1, values.length - axis);
    result[axis] = value;
    return result;
  }

  private static long[] swapped(long[] values, int a, int b) {
    long[] result = values.clone();
    result[a] = values[b];
    result[b] = values[a];
    return result;
  }

  @Override
  public String toString() {
    return Arrays.toString(shape);
  }
}
