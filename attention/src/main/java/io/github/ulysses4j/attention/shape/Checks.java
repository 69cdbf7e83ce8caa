package io.github.ulysses4j.attention.shape;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.Arrays;
import java.util.Locale;

/** Argument checks, with messages that name the value, the rule and the way out. */
public final class Checks {
  /** The largest head dim that the kernels take. */
  public static final int MAX_DIM = 576;

  private Checks() {}

  /** Throws the formatted message unless the condition holds. */
  @SuppressWarnings("AnnotateFormatMethod") // the annotation would be a dependency
  public static void require(boolean condition, String format, Object... arguments) {
    if (!condition) {
      throw refusal(format, arguments);
    }
  }

  /** Returns the exception that {@link #require} throws. */
  @SuppressWarnings("AnnotateFormatMethod")
  public static IllegalArgumentException refusal(String format, Object... arguments) {
    return new IllegalArgumentException(String.format(Locale.ROOT, format, arguments));
  }

  /** Checks that a tensor is open and has this shape, whose axes {@code meaning} names. */
  public static void input(String name, Tensor tensor, String meaning, long... shape) {
    open(name, tensor);
    if (!Arrays.equals(tensor.shape(), shape)) {
      throw refusal(
          "%s is %s, but its shape must be %s, that is %s.",
          name, tensor, Arrays.toString(shape), meaning);
    }
  }

  /**
   * Checks that a tensor is open, {@code [batch, seq, heads, dim]} and of a type that we compute.
   */
  public static void rows(String name, Tensor tensor) {
    open(name, tensor);
    require(
        tensor.axes() == 4,
        "%s is %s, but it must have four axes: [batch, seq, heads, dim].",
        name,
        tensor);
    computable(name, tensor.dtype());
    require(
        tensor.size(3) <= 1 || tensor.stride(3) == 1 || tensor.elementCount() == 0,
        "%s has a stride of %d on its last axis, but dim must be contiguous. Copy it first.",
        name,
        tensor.stride(3));
  }

  /** Checks a tensor as {@link #rows} does, and that it has this shape. */
  public static void rows(String name, Tensor tensor, long[] shape) {
    rows(name, tensor);
    input(name, tensor, "[batch, seq, heads, dim]", shape);
  }

  /** Checks that a tensor holds one f32 for each row of {@code rows}, as {@code lse} does. */
  public static void statistics(String name, Tensor tensor, Tensor rows) {
    input(name, tensor, "[batch, heads, seq]", rows.size(0), rows.size(2), rows.size(1));
    type(name, tensor, DType.F32);
  }

  /** Checks that a type is f32, bf16 or f16. */
  public static void computable(String name, DType dtype) {
    require(
        dtype == DType.F32 || dtype == DType.BF16 || dtype == DType.F16,
        "%s is %s, but attention takes f32, bf16 or f16. Convert it with copyFrom.",
        name,
        dtype);
  }

  /** Checks a tensor's element type. */
  public static void type(String name, Tensor tensor, DType dtype) {
    require(
        tensor.dtype() == dtype,
        "%s is %s, but it must be %s here. Convert it first.",
        name,
        tensor.dtype(),
        dtype);
  }

  /** Checks that a result is writable, and in the inputs' type or f32. */
  public static void result(String name, Tensor tensor, DType inputs) {
    if (tensor.dtype() != DType.F32) {
      type(name, tensor, inputs);
    }
    require(
        tensor.isWritable(),
        "%s is read-only, or has elements that share a place, as with a stride of 0, but results are"
            + " written to it. Pass another tensor.",
        name);
  }

  private static void open(String name, Tensor tensor) {
    if (!tensor.isOpen()) {
      throw new IllegalStateException(
          "%s (%s) is closed. Keep its arena open until attention is done with it, or the pass or device that owns it."
              .formatted(name, tensor));
    }
  }
}
