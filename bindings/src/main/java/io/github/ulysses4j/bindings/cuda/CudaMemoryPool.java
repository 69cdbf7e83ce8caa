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
 * Device memory that is allocated and freed in a stream's order, with no wait on the host. Another
 * stream must wait for an event before it uses an allocation, and the stream that frees it must
 * wait for every other that used it.
 *
 * <p>Any number of threads may use it. Its maker frees every allocation, and closes it.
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
      locate(CUmemPoolProps_st.location(properties), context.gpu());
      return new CudaMemoryPool(
          context,
          context.fetch("cuMemPoolCreate", out -> cuda_h.cuMemPoolCreate(out, properties)));
    }
  }

  /** Returns the {@code CUmemoryPool}. */
  public MemorySegment handle() {
    checkOpen();
    return handle;
  }

  /** Returns the address of uncleared memory, for work queued on the stream from now on. */
  public long allocate(long bytes, CudaStream stream) {
    Require.atLeast(1, bytes, "The size in bytes");
    return stream
        .context()
        .fetch(
            "cuMemAllocFromPoolAsync",
            out -> cuda_h.cuMemAllocFromPoolAsync(out, bytes, handle(), stream.handle()));
  }

  /** Takes memory back after the work queued so far on the stream, even if this is closed. */
  public void free(long address, CudaStream stream) {
    stream.free(address);
  }

  /**
   * Sets how many bytes it may hold, those in use included, before a synchronisation gives spare
   * memory back. The default is 0, and keeps none spare.
   */
  public void setReleaseThreshold(long bytes) {
    Require.atLeast(0, bytes, "The threshold");
    try (var arena = Arena.ofConfined()) {
      MemorySegment value = arena.allocateFrom(JAVA_LONG, bytes);
      context()
          .run(
              "cuMemPoolSetAttribute",
              () ->
                  cuda_h.cuMemPoolSetAttribute(
                      handle(), cuda_h.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD(), value));
    }
  }

  /** Lets another GPU read and write all of the pool's memory, present and future. */
  public void grantAccess(Gpu peer) {
    Gpu home = context().gpu();
    if (!peer.equals(home) && !peer.canAccess(home)) {
      throw new IllegalArgumentException(
          "%s has no peer access to %s. Use CudaStream.copyPeer, which needs none."
              .formatted(peer, home));
    }
    try (var arena = Arena.ofConfined()) {
      MemorySegment access = CUmemAccessDesc_st.allocate(arena);
      locate(CUmemAccessDesc_st.location(access), peer);
      CUmemAccessDesc_st.flags(access, cuda_h.CU_MEM_ACCESS_FLAGS_PROT_READWRITE());
      context().run("cuMemPoolSetAccess", () -> cuda_h.cuMemPoolSetAccess(handle(), access, 1));
    }
  }

  /** Gives spare memory back to the system, until the pool holds about this many bytes. */
  public void trimTo(long bytes) {
    Require.atLeast(0, bytes, "The size to keep");
    context().runBlocking("cuMemPoolTrimTo", () -> cuda_h.cuMemPoolTrimTo(handle(), bytes));
  }

  @Override
  protected void release() {
    context().runBlocking("cuMemPoolDestroy", () -> cuda_h.cuMemPoolDestroy(handle));
  }

  private static void locate(MemorySegment location, Gpu gpu) {
    CUmemLocation_st.type(location, cuda_h.CU_MEM_LOCATION_TYPE_DEVICE());
    CUmemLocation_st.id(location, gpu.ordinal());
  }
}
