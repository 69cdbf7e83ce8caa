package io.github.ulysses4j.bindings.cublas;

import io.github.ulysses4j.bindings.cublas.raw.cublas_h;
import io.github.ulysses4j.bindings.internal.Require;
import java.lang.foreign.MemorySegment;
import java.util.Objects;

/**
 * An operand of a product: a column-major matrix in device memory, which it does not own. Any
 * thread may use this value.
 *
 * @param address its first element
 * @param type its element type
 * @param leadingDimension the elements from one stored column to the next
 * @param transposed whether the product uses its transpose
 * @param batchStride the elements from one matrix of a batch to the next; 0 repeats one matrix
 */
public record Matrix(
    long address, CublasType type, int leadingDimension, boolean transposed, long batchStride) {
  /** Refuses a leading dimension below 1, and a negative stride. */
  public Matrix {
    Objects.requireNonNull(type, "type");
    Require.atLeast(1, leadingDimension, "The leading dimension");
    Require.atLeast(0, batchStride, "The batch stride");
  }

  /** Returns a matrix that is used as it is stored. */
  public static Matrix of(long address, CublasType type, int leadingDimension) {
    return new Matrix(address, type, leadingDimension, false, 0);
  }

  /** Returns the same memory, used the other way round. */
  public Matrix transpose() {
    return new Matrix(address, type, leadingDimension, !transposed, batchStride);
  }

  /** Returns the same memory as the first of a batch. */
  public Matrix withBatchStride(long elements) {
    return new Matrix(address, type, leadingDimension, transposed, elements);
  }

  int operation() {
    return transposed ? cublas_h.CUBLAS_OP_T() : cublas_h.CUBLAS_OP_N();
  }

  MemorySegment pointer() {
    return MemorySegment.ofAddress(address);
  }

  /** Checks it against the rows and columns that it has in the product. */
  void check(String name, int rows, int columns) {
    int storedRows = transposed ? columns : rows;
    if (leadingDimension < storedRows) {
      throw new IllegalArgumentException(
          name
              + " has a leading dimension of "
              + leadingDimension
              + ", but its stored columns have "
              + storedRows
              + " elements. Matrices are column-major.");
    }
    if (rows > 0 && columns > 0) {
      Require.address(address, type.bytes, name);
    }
  }
}
