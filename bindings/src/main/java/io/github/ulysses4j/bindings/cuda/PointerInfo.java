package io.github.ulysses4j.bindings.cuda;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.github.ulysses4j.bindings.cuda.raw.cuda_h;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Optional;

/**
 * The allocation that contains an address, as it was at the time of the query. For a reserved
 * address range of which only parts are mapped, this is the mapped part that contains the address.
 * Immutable; any thread may use it.
 *
 * @param kind where the memory is
 * @param deviceOrdinal the GPU that the memory was allocated on or registered with
 * @param context the {@code CUcontext} that owns the memory; NULL for a pool's memory, which has
 *     none
 * @param start the allocation's first address
 * @param byteSize the allocation's size
 */
public record PointerInfo(
    Kind kind, int deviceOrdinal, MemorySegment context, long start, long byteSize) {
  /** Where memory is. */
  public enum Kind {
    /** On a GPU. */
    DEVICE,
    /** On the host, and pinned. */
    PINNED_HOST,
    /** Managed memory, which the driver moves between the host and the GPUs. */
    MANAGED
  }

  /** Tells whether a range lies wholly inside the allocation. */
  public boolean contains(long address, long bytes) {
    return address >= start && bytes >= 0 && bytes <= byteSize - (address - start);
  }

  static Optional<PointerInfo> of(CudaContext context, long address) {
    int[] attributes = {
      cuda_h.CU_POINTER_ATTRIBUTE_MEMORY_TYPE(),
      cuda_h.CU_POINTER_ATTRIBUTE_IS_MANAGED(),
      cuda_h.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL(),
      cuda_h.CU_POINTER_ATTRIBUTE_CONTEXT(),
      cuda_h.CU_POINTER_ATTRIBUTE_RANGE_START_ADDR(),
      cuda_h.CU_POINTER_ATTRIBUTE_RANGE_SIZE(),
      cuda_h.CU_POINTER_ATTRIBUTE_MAPPED()
    };
    if (address == 0) {
      return Optional.empty();
    }
    long[] values;
    try (var arena = Arena.ofConfined()) {
      // The values differ in width, and a zeroed little-endian long holds any of them.
      MemorySegment cells = arena.allocate(JAVA_LONG, attributes.length);
      MemorySegment pointers = arena.allocate(ADDRESS, attributes.length);
      for (int i = 0; i < attributes.length; i++) {
        pointers.setAtIndex(ADDRESS, i, cells.asSlice((long) i * Long.BYTES));
      }
      MemorySegment names = arena.allocateFrom(JAVA_INT, attributes);
      context.run(
          "cuPointerGetAttributes",
          () -> cuda_h.cuPointerGetAttributes(attributes.length, names, pointers, address));
      values = cells.toArray(JAVA_LONG);
    }
    if (values[0] == 0) {
      return Optional.empty();
    }
    Kind place = values[0] == cuda_h.CU_MEMORYTYPE_HOST() ? Kind.PINNED_HOST : Kind.DEVICE;
    var range =
        new PointerInfo(
            values[1] != 0 ? Kind.MANAGED : place,
            (int) values[2],
            MemorySegment.ofAddress(values[3]),
            values[4],
            values[5]);
    return range.kind == Kind.DEVICE
        ? range.mappedPart(context, address, values[6] != 0)
        : Optional.of(range);
  }

  /**
   * Narrows this range to the mapped part around an address. The driver's range attributes describe
   * the whole reserved range, which may be only partly mapped.
   */
  private Optional<PointerInfo> mappedPart(CudaContext queryContext, long address, boolean mapped) {
    try (var arena = Arena.ofConfined()) {
      MemorySegment base = arena.allocate(JAVA_LONG);
      MemorySegment size = arena.allocate(JAVA_LONG);
      if (queryContext.call(() -> cuda_h.cuMemGetAddressRange_v2(base, size, address))
          != cuda_h.CUDA_SUCCESS()) {
        // The driver may refuse this query for memory that this context cannot access.
        return mapped ? Optional.of(this) : Optional.empty();
      }
      long first = Math.max(start, base.get(JAVA_LONG, 0));
      long end = Math.min(start + byteSize, base.get(JAVA_LONG, 0) + size.get(JAVA_LONG, 0));
      return Optional.of(new PointerInfo(kind, deviceOrdinal, context, first, end - first));
    }
  }
}
