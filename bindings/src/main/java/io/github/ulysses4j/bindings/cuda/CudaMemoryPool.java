package io.github.ulysses4j.bindings.cuda;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.github.ulysses4j.bindings.cuda.raw.CUmemAccessDesc_st;
import io.github.ulysses4j.bindings.cuda.raw.CUmemLocation_st;
import io.github.ulysses4j.bindings.cuda.raw.CUmemPoolProps_st;
import io.github.ulysses4j.bindings.cuda.raw.cuda_h;
import io.github.ulysses4j.bindings.internal.Require;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/**
 * A pool for stream-ordered allocation of device memory, which never makes the host wait. Before a
 * second stream uses an allocation, it must wait for an event on the allocating stream. The stream
 * that frees an allocation must first wait for every other stream that used it.
 *
 * <p>Any number of threads may use a pool. Its creator frees every allocation, and closes the pool.
 */
public final class CudaMemoryPool extends CudaResource {
  private final MemorySegment handle;

  private CudaMemoryPool(CudaContext context, long handle) {
    super(context, true);
    this.handle = MemorySegment.ofAddress(handle);
  }

  static CudaMemoryPool create(CudaContext context) {
    try (var arena = Arena.ofConfined()) {
      MemorySegment properties = CUmemPoolProps_st.allocate(arena);
      CUmemPoolProps_st.allocType(properties, cuda_h.CU_MEM_ALLOCATION_TYPE_PINNED());
      setLocation(CUmemPoolProps_st.location(properties), context.gpu());
      return new CudaMemoryPool(
          context,
          context.fetchLong("cuMemPoolCreate", out -> cuda_h.cuMemPoolCreate(out, properties)));
    }
  }

  /** Returns the {@code CUmemoryPool}. */
  public MemorySegment handle() {
    checkOpen();
    return handle;
  }

  /** Returns the address of uninitialized memory, for work queued on the stream from now on. */
  public long allocate(long bytes, CudaStream stream) {
    Require.atLeast(1, bytes, "The size in bytes");
    return stream
        .context()
        .fetchLong(
            "cuMemAllocFromPoolAsync",
            out -> cuda_h.cuMemAllocFromPoolAsync(out, bytes, handle(), stream.handle()));
  }

  /** Frees an allocation after the work queued so far on the stream, even if the pool is closed. */
  public void free(long address, CudaStream stream) {
    stream.free(address);
  }

  /**
   * Sets how many bytes the pool may keep, including those in use. At each synchronization, the
   * pool returns unused memory above this threshold to the system. The default of 0 keeps no unused
   * memory.
   */
  public void setReleaseThreshold(long bytes) {
    Require.atLeast(0, bytes, "The threshold");
    try (var arena = Arena.ofConfined()) {
      MemorySegment value = arena.allocateFrom(JAVA_LONG, bytes);
      context.run(
          "cuMemPoolSetAttribute",
          () ->
              cuda_h.cuMemPoolSetAttribute(
                  handle(), cuda_h.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD(), value));
    }
  }

  /** Lets another GPU read and write all of the pool's memory, present and future. */
  public void grantAccess(Gpu peer) {
    Gpu owner = context.gpu();
    if (!peer.equals(owner) && !peer.canAccess(owner)) {
      throw new IllegalArgumentException(
          "%s has no peer access to %s. Use CudaStream.copyPeer, which needs none."
              .formatted(peer, owner));
    }
    try (var arena = Arena.ofConfined()) {
      MemorySegment access = CUmemAccessDesc_st.allocate(arena);
      setLocation(CUmemAccessDesc_st.location(access), peer);
      CUmemAccessDesc_st.flags(access, cuda_h.CU_MEM_ACCESS_FLAGS_PROT_READWRITE());
      context.run("cuMemPoolSetAccess", () -> cuda_h.cuMemPoolSetAccess(handle(), access, 1));
    }
  }

  /** Returns unused memory to the system, until the pool holds about this many bytes. */
  public void trimTo(long bytes) {
    Require.atLeast(0, bytes, "The size to keep");
    context.runBlocking("cuMemPoolTrimTo", () -> cuda_h.cuMemPoolTrimTo(handle(), bytes));
  }

  @Override
  protected void release() {
    context.runBlocking("cuMemPoolDestroy", () -> cuda_h.cuMemPoolDestroy(handle));
  }

  private static void setLocation(MemorySegment location, Gpu gpu) {
    CUmemLocation_st.type(location, cuda_h.CU_MEM_LOCATION_TYPE_DEVICE());
    CUmemLocation_st.id(location, gpu.ordinal());
  }
}
