package io.github.ulysses4j.attention.cuda;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.github.ulysses4j.bindings.cuda.CudaException;
import io.github.ulysses4j.bindings.cuda.raw.cuda_h;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.stream.IntStream;

/**
 * Builds the tensor maps that describe {@code [batch, tokens, heads, dim]} tensors to TMA. A box,
 * which is what one TMA instruction copies, has rows of 128 bytes and the 128-byte swizzle. The
 * tensors' rows must be aligned to 16 bytes.
 */
final class TensorMaps {
  static final int BYTES = 128;

  private static final int BOX_ROW_BYTES = 128;
  private static final long STRIDE_LIMIT = 1L << 40;

  private TensorMaps() {}

  /**
   * A tensor seen as a matrix whose row length is the token stride. One step along the batch or
   * head axis moves {@code rowsOfStep} rows and {@code columnsOfStep} columns in that matrix.
   */
  record MatrixView(Tensor tensor) {
    long rowsOfStep(int axis) {
      return tensor.size(axis) == 1 ? 0 : tensor.stride(axis) / rowLength();
    }

    long columnsOfStep(int axis) {
      return tensor.size(axis) == 1 ? 0 : tensor.stride(axis) % rowLength();
    }

    /** Returns whether no head runs over the end of a row, and every coordinate is an int. */
    boolean isAddressable() {
      return columns() <= rowLength() && Math.max(rows(), columns()) <= Integer.MAX_VALUE;
    }

    private long rowLength() {
      if (tensor.size(1) > 1) {
        return tensor.stride(1);
      }
      return tensor.size(3) + extent(0) + extent(2);
    }

    private long extent(int axis) {
      return (tensor.size(axis) - 1) * tensor.stride(axis);
    }

    private long rows() {
      return tensor.size(1)
          + (tensor.size(0) - 1) * rowsOfStep(0)
          + (tensor.size(2) - 1) * rowsOfStep(2);
    }

    private long columns() {
      return tensor.size(3)
          + (tensor.size(0) - 1) * columnsOfStep(0)
          + (tensor.size(2) - 1) * columnsOfStep(2);
    }
  }

  /** Returns whether a map can hold the tensor's strides. */
  static boolean canDescribe(Tensor tensor) {
    return IntStream.range(0, 3)
        .mapToLong(axis -> strideBytes(tensor, axis))
        .allMatch(bytes -> bytes > 0 && bytes < STRIDE_LIMIT);
  }

  /** Returns a map with the dimensions (dim, tokens, heads, batch). */
  static byte[] of(CudaDevice device, Tensor tensor, int boxTokens) {
    long[] sizes = {tensor.size(3), tensor.size(1), tensor.size(2), tensor.size(0)};
    long[] strides = {strideBytes(tensor, 1), strideBytes(tensor, 2), strideBytes(tensor, 0)};
    return encode(device, tensor, sizes, strides, boxTokens);
  }

  static byte[] of(CudaDevice device, MatrixView matrix, int boxRows) {
    long[] strides = {matrix.rowLength() * matrix.tensor().dtype().byteSize()};
    return encode(
        device, matrix.tensor(), new long[] {matrix.columns(), matrix.rows()}, strides, boxRows);
  }

  /** An axis of size 1 may have any stride, but TMA still requires a valid one. */
  private static long strideBytes(Tensor tensor, int axis) {
    long elements = tensor.size(axis) == 1 ? tensor.size(3) : tensor.stride(axis);
    return elements * tensor.dtype().byteSize();
  }

  private static byte[] encode(
      CudaDevice device, Tensor tensor, long[] sizes, long[] strides, int boxRows) {
    int[] ones = new int[sizes.length];
    Arrays.fill(ones, 1);
    int[] box = ones.clone();
    box[0] = BOX_ROW_BYTES / tensor.dtype().byteSize();
    box[1] = boxRows;
    int type =
        switch (tensor.dtype()) {
          case BF16 -> cuda_h.CU_TENSOR_MAP_DATA_TYPE_BFLOAT16();
          case F16 -> cuda_h.CU_TENSOR_MAP_DATA_TYPE_FLOAT16();
          default -> cuda_h.CU_TENSOR_MAP_DATA_TYPE_FLOAT32();
        };
    MemorySegment address = MemorySegment.ofAddress(device.addressOf(tensor));
    try (var arena = Arena.ofConfined()) {
      MemorySegment map = arena.allocate(BYTES, BYTES);
      int status =
          device
              .context()
              .call(
                  () ->
                      cuda_h.cuTensorMapEncodeTiled(
                          map,
                          type,
                          sizes.length,
                          address,
                          arena.allocateFrom(JAVA_LONG, sizes),
                          arena.allocateFrom(JAVA_LONG, strides),
                          arena.allocateFrom(JAVA_INT, box),
                          arena.allocateFrom(JAVA_INT, ones),
                          cuda_h.CU_TENSOR_MAP_INTERLEAVE_NONE(),
                          cuda_h.CU_TENSOR_MAP_SWIZZLE_128B(),
                          cuda_h.CU_TENSOR_MAP_L2_PROMOTION_L2_128B(),
                          cuda_h.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE()));
      CudaException.check(status, "cuTensorMapEncodeTiled");
      return map.toArray(JAVA_BYTE);
    }
  }
}
