package io.github.ulysses4j.bindings.cublas;

import io.github.ulysses4j.bindings.cublas.raw.cublas_h;
import io.github.ulysses4j.bindings.internal.Require;
import java.lang.foreign.MemorySegment;
import java.util.Objects;

/**
 * An operand of a product: a column-major matrix in device memory, which this record does not own.
 * Any thread may use it.
 *
 * @param address the device address of the first element
 * @param type the element type
 * @param leadingDimension the number of elements from one stored column to the next
 * @param transposed whether the product uses the matrix's transpose
 * @param batchStride the number of elements from one matrix of a batch to the next; 0 uses the same
 *     matrix for the whole batch
 */
public record Matrix(
    long address, CublasType type, int leadingDimension, boolean transposed, long batchStride) {
  /** Refuses a leading dimension below 1, and a negative stride. */
  public Matrix {
    Objects.requireNonNull(type, "type");
    Require.atLeast(1, leadingDimension, "The leading dimension");
    Require.atLeast(0, batchStride, "The batch stride");
  }

  /** Returns a matrix that is not transposed, with a batch stride of 0. */
  public static Matrix of(long address, CublasType type, int leadingDimension) {
    return new Matrix(address, type, leadingDimension, false, 0);
  }

  /** Returns the transpose, over the same memory. */
  public Matrix transpose() {
    return new Matrix(address, type, leadingDimension, !transposed, batchStride);
  }

  /** Returns a batch that starts with this matrix, and has the given stride in elements. */
  public Matrix withBatchStride(long elements) {
    return new Matrix(address, type, leadingDimension, transposed, elements);
  }

  int operation() {
    return transposed ? cublas_h.CUBLAS_OP_T() : cublas_h.CUBLAS_OP_N();
  }

  MemorySegment pointer() {
    return MemorySegment.ofAddress(address);
  }

  /** Checks the leading dimension and the address. The shape is that after any transposition. */
  void check(String name, int rows, int columns) {
    int storedRows = transposed ? columns : rows;
    if (leadingDimension < storedRows) {
      throw new IllegalArgumentException(
          "%s has a leading dimension of %s, but its stored columns have %s elements. Matrices are column-major."
              .formatted(name, leadingDimension, storedRows));
    }
    if (rows > 0 && columns > 0) {
      Require.address(address, type.bytes, name);
    }
  }
}
