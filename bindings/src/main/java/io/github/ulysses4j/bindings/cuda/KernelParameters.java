package io.github.ulysses4j.bindings.cuda;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.github.ulysses4j.bindings.cuda.raw.cuda_h;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/** Checks Java arguments against a kernel's parameters, and packs them for cuLaunchKernel. */
final class KernelParameters {
  private static final int CELL_ALIGNMENT = 16;

  private final String kernel;

  /** The size of each parameter in bytes. Null on drivers before CUDA 12.4, which cannot tell. */
  private final long @Nullable [] sizes;

  KernelParameters(CudaContext context, MemorySegment function, String kernel) {
    this.kernel = kernel;
    this.sizes = Cuda.DRIVER.has("cuFuncGetParamInfo") ? sizesOf(context, function) : null;
  }

  /** Returns an array of pointers to copies of the arguments, all in one allocation. */
  MemorySegment pack(Object[] arguments, Arena arena) {
    if (sizes != null && sizes.length != arguments.length) {
      throw new IllegalArgumentException(
          "%s has %s parameters, of %s bytes, but got %s arguments."
              .formatted(kernel, sizes.length, Arrays.toString(sizes), arguments.length));
    }
    long firstCell = padded((long) arguments.length * Long.BYTES);
    long bytes = firstCell;
    for (int i = 0; i < arguments.length; i++) {
      bytes += padded(checkedSize(arguments[i], i));
    }
    MemorySegment packed = arena.allocate(bytes, CELL_ALIGNMENT);
    long cell = firstCell;
    for (int i = 0; i < arguments.length; i++) {
      packed.setAtIndex(JAVA_LONG, i, packed.address() + cell);
      cell += padded(write(arguments[i], packed, cell));
    }
    return packed;
  }

  private long checkedSize(@Nullable Object argument, int index) {
    long size =
        switch (argument) {
          case Long _, Double _, DeviceBuffer _ -> Long.BYTES;
          case Integer _, Float _ -> Integer.BYTES;
          case Short _ -> Short.BYTES;
          case Byte _, Boolean _ -> Byte.BYTES;
          case MemorySegment struct -> struct.byteSize();
          case null, default ->
              throw new IllegalArgumentException(
                  describe(argument, index)
                      + ". Pass a primitive, a DeviceBuffer, or a struct as a MemorySegment; a null pointer is 0L.");
        };
    if (sizes != null && sizes[index] != size) {
      throw new IllegalArgumentException(
          "%s of %s bytes, but the parameter has %s. A pointer is a long, and a MemorySegment is a struct passed by value."
              .formatted(describe(argument, index), size, sizes[index]));
    }
    return size;
  }

  private String describe(@Nullable Object argument, int index) {
    String type =
        switch (argument) {
          case null -> "null";
          case MemorySegment _ -> "a MemorySegment";
          default -> "a value of type " + argument.getClass().getSimpleName();
        };
    return "Argument " + index + " of " + kernel + " is " + type;
  }

  /**
   * Writes an argument, and returns the bytes written. A scalar is written as a little-endian long,
   * whose first bytes are also the value of any narrower type.
   */
  private static long write(Object argument, MemorySegment packed, long offset) {
    if (argument instanceof MemorySegment struct) {
      MemorySegment.copy(struct, 0, packed, offset, struct.byteSize());
      return struct.byteSize();
    }
    long bits =
        switch (argument) {
          case DeviceBuffer buffer -> buffer.address();
          case Float value -> Float.floatToRawIntBits(value);
          case Double value -> Double.doubleToRawLongBits(value);
          case Boolean value -> value ? 1 : 0;
          default -> ((Number) argument).longValue();
        };
    packed.set(JAVA_LONG, offset, bits);
    return Long.BYTES;
  }

  private static long padded(long bytes) {
    return Math.addExact(bytes, CELL_ALIGNMENT - 1) & -CELL_ALIGNMENT;
  }

  /** Asks for sizes until the driver refuses an index, since no call gives the parameter count. */
  private static long[] sizesOf(CudaContext context, MemorySegment function) {
    var sizes = new ArrayList<Long>();
    try (var arena = Arena.ofConfined()) {
      MemorySegment offset = arena.allocate(JAVA_LONG);
      MemorySegment size = arena.allocate(JAVA_LONG);
      while (true) {
        int status =
            context.call(() -> cuda_h.cuFuncGetParamInfo(function, sizes.size(), offset, size));
        if (status == cuda_h.CUDA_ERROR_INVALID_VALUE()) {
          return sizes.stream().mapToLong(Long::longValue).toArray();
        }
        if (status != cuda_h.CUDA_SUCCESS()) {
          throw context.exceptionFor(status, "cuFuncGetParamInfo", "");
        }
        sizes.add(size.get(JAVA_LONG, 0));
      }
    }
  }
}
