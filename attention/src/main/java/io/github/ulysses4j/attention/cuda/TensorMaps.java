package io.github.ulysses4j.attention.cuda;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.github.ulysses4j.bindings.cuda.CudaException;
import io.github.ulysses4j.bindings.cuda.raw.cuda_h;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.stream.IntStream;

/**
 * Builds the tensor maps that describe {@code [batch, tokens, heads, dim]} tensors to TMA. A box,
 * which is what one TMA instruction copies, has rows of 128, 64 or 32 bytes, and the swizzle of
 * that width. The tensors must have a 16-bit type, and rows that are aligned to 16 bytes.
 */
final class TensorMaps {
  static final int BYTES = 128;

  private static final long STRIDE_LIMIT = 1L << 40;

  private TensorMaps() {}

  /** Returns whether a map can hold the tensor's strides. */
  static boolean canDescribe(Tensor tensor) {
    return IntStream.range(0, 3)
        .mapToLong(axis -> strideBytes(tensor, axis))
        .allMatch(bytes -> bytes > 0 && bytes < STRIDE_LIMIT);
  }

  /** An axis of size 1 may have any stride, but TMA still requires a valid one. */
  private static long strideBytes(Tensor tensor, int axis) {
    long elements = tensor.size(axis) == 1 ? tensor.size(3) : tensor.stride(axis);
    return elements * tensor.dtype().byteSize();
  }

  /** Returns a map with the dimensions (dim, tokens, heads, batch). */
  static byte[] of(CudaDevice device, Tensor tensor, int boxTokens, int boxColumns) {
    long[] sizes = {tensor.size(3), tensor.size(1), tensor.size(2), tensor.size(0)};
    long[] strides = {strideBytes(tensor, 1), strideBytes(tensor, 2), strideBytes(tensor, 0)};
    int type =
        tensor.dtype() == DType.BF16
            ? cuda_h.CU_TENSOR_MAP_DATA_TYPE_BFLOAT16()
            : cuda_h.CU_TENSOR_MAP_DATA_TYPE_FLOAT16();
    int swizzle =
        switch (boxColumns) {
          case 16 -> cuda_h.CU_TENSOR_MAP_SWIZZLE_32B();
          case 32 -> cuda_h.CU_TENSOR_MAP_SWIZZLE_64B();
          default -> cuda_h.CU_TENSOR_MAP_SWIZZLE_128B();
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
                          arena.allocateFrom(JAVA_INT, boxColumns, boxTokens, 1, 1),
                          arena.allocateFrom(JAVA_INT, 1, 1, 1, 1),
                          cuda_h.CU_TENSOR_MAP_INTERLEAVE_NONE(),
                          swizzle,
                          cuda_h.CU_TENSOR_MAP_L2_PROMOTION_L2_128B(),
                          cuda_h.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE()));
      CudaException.check(status, "cuTensorMapEncodeTiled");
      return map.toArray(JAVA_BYTE);
    }
  }
}
