package io.github.ulysses4j.memory.cuda;

import static io.github.ulysses4j.memory.internal.MemoryInternals.INTERNALS;

import io.github.ulysses4j.bindings.cublas.Cublas;
import io.github.ulysses4j.bindings.cublas.CublasType;
import io.github.ulysses4j.bindings.cublas.Matrix;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Matmul;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.internal.LeaseGroup;
import io.github.ulysses4j.memory.layout.MatmulOperands;
import java.util.List;

/**
 * A matrix product on cuBLAS. An operand whose strides cuBLAS cannot describe is first copied to a
 * contiguous buffer.
 */
public final class CudaMatmul {
  private CudaMatmul() {}

  public static void run(CudaDevice device, MatmulOperands product) {
    Tensor c = product.c();
    for (long size : new long[] {c.size(0), c.size(1), c.size(2), product.a().size(2)}) {
      if (size > Integer.MAX_VALUE) {
        throw new IllegalArgumentException(
            "The product of %s and %s has an axis of %d, but cuBLAS stops at %d. Multiply in slices."
                .formatted(product.a(), product.b(), size, Integer.MAX_VALUE));
      }
    }
    if (product.a().size(2) == 0) {
      scale(device, c, product.a().dtype(), product.beta());
      return;
    }
    Cublas cublas = INTERNALS.cublas(device);
    try (var buffers = new LeaseGroup()) {
      Tensor a = isReadable(product.a()) ? product.a() : packed(device, product.a(), buffers);
      Tensor b = isReadable(product.b()) ? product.b() : packed(device, product.b(), buffers);
      Tensor result = isWritable(c) ? c : packed(device, c, buffers);
      var direct = new MatmulOperands(result, a, b, product.alpha(), product.beta());
      MatmulOperands columnMajor = isColumnMajor(result) ? direct : direct.transposed();
      device.submit(List.of(result, a, b), _ -> gemm(cublas, columnMajor));
      if (result != c) {
        c.copyFrom(result);
      }
    }
  }

  /**
   * Sets {@code c = beta * c}, the result of a product whose inner axis is empty. Batched cuBLAS
   * has been seen to leave c unchanged in that case, so this multiplies a column of zeros by a row
   * of zeros instead.
   */
  private static void scale(CudaDevice device, Tensor c, DType factors, float beta) {
    if (beta == 0) {
      c.fill(0);
    } else if (beta != 1) {
      Tensor vector = INTERNALS.placeholder(factors, Math.max(c.size(1), c.size(2)));
      try (var zeros = INTERNALS.scratch(device, vector)) {
        Tensor column = zeros.tensor().fill(0).slice(0, 0, c.size(1)).unsqueeze(1);
        Tensor row = zeros.tensor().slice(0, 0, c.size(2)).unsqueeze(0);
        Matmul.multiply(c, column, row, 1, beta);
      }
    }
  }

  private static Tensor packed(CudaDevice device, Tensor operand, LeaseGroup buffers) {
    return buffers.adopt(INTERNALS.scratch(device, operand)).copyFrom(operand);
  }

  private static boolean isReadable(Tensor matrices) {
    return isColumnMajor(matrices) || isColumnMajor(transposed(matrices));
  }

  private static boolean isWritable(Tensor c) {
    boolean apart = c.size(0) == 1 || c.stride(0) >= c.size(isColumnMajor(c) ? 1 : 2);
    return apart && isReadable(c);
  }

  private static void gemm(Cublas cublas, MatmulOperands product) {
    Tensor c = product.c();
    cublas.gemmStridedBatched(
        (int) c.size(1),
        (int) c.size(2),
        (int) product.a().size(2),
        product.alpha(),
        describe(product.a()),
        describe(product.b()),
        product.beta(),
        describe(c),
        (int) c.size(0));
  }

  private static Matrix describe(Tensor matrices) {
    if (!isColumnMajor(matrices)) {
      return describe(transposed(matrices)).transpose();
    }
    CublasType type =
        switch (matrices.dtype()) {
          case BF16 -> CublasType.BF16;
          case F16 -> CublasType.F16;
          default -> CublasType.F32;
        };
    return Matrix.of(INTERNALS.address(matrices), type, (int) leadingDimension(matrices))
        .withBatchStride(matrices.size(0) == 1 ? 0 : matrices.stride(0));
  }

  private static boolean isColumnMajor(Tensor matrices) {
    long leading = leadingDimension(matrices);
    return (matrices.size(1) == 1 || matrices.stride(1) == 1)
        && leading >= matrices.size(1)
        && leading <= Integer.MAX_VALUE;
  }

  /** With one column the column stride can have any value, so the row count is used instead. */
  private static long leadingDimension(Tensor matrices) {
    return matrices.size(2) > 1 ? matrices.stride(2) : matrices.size(1);
  }

  private static Tensor transposed(Tensor matrices) {
    return matrices.transpose(1, 2);
  }
}
