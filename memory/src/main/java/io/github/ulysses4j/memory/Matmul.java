package io.github.ulysses4j.memory;

import io.github.ulysses4j.memory.cpu.FloatCopier;
import io.github.ulysses4j.memory.internal.LeaseGroup;
import io.github.ulysses4j.memory.layout.MatmulOperands;

/**
 * Matrix products. On a GPU they run on cuBLAS, queued on the result's stream. On the CPU they run
 * on the Vector API, and the result's bits do not depend on the number of threads. Sums are in f32,
 * never TF32. It borrows its operands, and any thread may call it.
 *
 * <p>{@code a} is {@code [m, k]}, {@code b} is {@code [k, n]} and {@code c} is {@code [m, n]}.
 * {@code c} may have a batch axis in front. Then {@code a} and {@code b} each either have that axis
 * too, or are broadcast over the batch. Any strides are allowed, so transpose a view to multiply by
 * a transpose. {@code a} and {@code b} have the same type, f32, bf16 or f16, and {@code c} has that
 * type or f32.
 */
public final class Matmul {
  private Matmul() {}

  /** Sets {@code c = a·b}, and returns {@code c}. */
  public static Tensor multiply(Tensor c, Tensor a, Tensor b) {
    return multiply(c, a, b, 1, 0);
  }

  /**
   * Sets {@code c = alpha·a·b + beta·c}, and returns {@code c}, which is not read if {@code beta}
   * is 0.
   *
   * @throws IllegalArgumentException if {@code c} shares memory with a factor
   */
  public static Tensor multiply(Tensor c, Tensor a, Tensor b, float alpha, float beta) {
    check(c, a, b);
    Device device = c.deviceFor(a);
    try (var leases = new LeaseGroup()) {
      long batch = c.axes() == 3 ? c.size(0) : 1;
      Tensor c3 = batched(leases.hold(c).on(device), batch);
      Tensor a3 = batched(leases.hold(a).on(device), batch);
      Tensor b3 = batched(leases.hold(b).on(device), batch);
      if (c.elementCount() > 0) {
        device.multiply(new MatmulOperands(c3, a3, b3, alpha, beta));
      }
    }
    return c;
  }

  private static Tensor batched(Tensor matrix, long batch) {
    return matrix.axes() == 3 ? matrix : matrix.repeated(batch);
  }

  private static void check(Tensor c, Tensor a, Tensor b) {
    if (!FloatCopier.handles(a.dtype())
        || b.dtype() != a.dtype()
        || (c.dtype() != a.dtype() && c.dtype() != DType.F32)) {
      throw refusal(
          c, a, b, "a and b must both be f32, bf16 or f16, and c that or f32. Convert them first");
    }
    if (!hasBatchOf(c, c)
        || !hasBatchOf(a, c)
        || !hasBatchOf(b, c)
        || rows(a) != rows(c)
        || columns(a) != rows(b)
        || columns(b) != columns(c)) {
      throw refusal(
          c, a, b, "the shapes must be [m, k], [k, n] and [m, n], after any batch axis of c");
    }
    if (Overlaps.between(c, a) || Overlaps.between(c, b)) {
      throw refusal(c, a, b, "c shares memory with a factor. Give it its own");
    }
    c.checkWritable();
  }

  private static boolean hasBatchOf(Tensor matrix, Tensor c) {
    return matrix.axes() == 2
        || (matrix.axes() == 3 && c.axes() == 3 && matrix.size(0) == c.size(0));
  }

  private static long rows(Tensor matrix) {
    return matrix.size(matrix.axes() - 2);
  }

  private static long columns(Tensor matrix) {
    return matrix.size(matrix.axes() - 1);
  }

  private static IllegalArgumentException refusal(Tensor c, Tensor a, Tensor b, String rule) {
    return new IllegalArgumentException(
        "Cannot multiply %s by %s into %s: %s.".formatted(a, b, c, rule));
  }
}
