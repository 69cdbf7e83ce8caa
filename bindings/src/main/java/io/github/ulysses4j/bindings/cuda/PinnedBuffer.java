package io.github.ulysses4j.bindings.cuda;

import io.github.ulysses4j.bindings.cuda.raw.cuda_h;
import io.github.ulysses4j.bindings.internal.Require;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * Pinned (page-locked) host memory, which a GPU can copy without making the host wait. Any number
 * of threads may use it, and its creator closes it. Closing first waits for all work in the
 * buffer's own context, but not for work in other contexts.
 */
public final class PinnedBuffer extends CudaResource {
  private final MemorySegment segment;

  /** Null if the caller owns the memory, and has only registered it. */
  private final @Nullable Arena arena;

  private PinnedBuffer(CudaContext context, MemorySegment segment, @Nullable Arena arena) {
    super(context, true);
    this.segment = segment;
    this.arena = arena;
  }

  @SuppressWarnings({"restricted", "MustBeClosedChecker"}) // release closes the arena
  static PinnedBuffer allocate(CudaContext context, long bytes) {
    Require.atLeast(1, bytes, "The size in bytes");
    long address =
        context.fetchLongBlocking(
            "cuMemHostAlloc",
            out -> cuda_h.cuMemHostAlloc(out, bytes, cuda_h.CU_MEMHOSTALLOC_PORTABLE()));
    var arena = Arena.ofShared();
    return new PinnedBuffer(
        context, MemorySegment.ofAddress(address).reinterpret(bytes, arena, null), arena);
  }

  static PinnedBuffer register(CudaContext context, MemorySegment memory) {
    Require.offHeap(memory, "The memory to pin");
    Require.atLeast(1, memory.byteSize(), "The size in bytes");
    int flags =
        cuda_h.CU_MEMHOSTREGISTER_PORTABLE()
            | (memory.isReadOnly() ? cuda_h.CU_MEMHOSTREGISTER_READ_ONLY() : 0);
    context.run(
        "cuMemHostRegister_v2",
        () -> cuda_h.cuMemHostRegister_v2(memory, memory.byteSize(), flags));
    return new PinnedBuffer(context, memory, null);
  }

  /**
   * Returns the memory. If this buffer allocated it, accessing the segment throws once the buffer
   * is closed.
   */
  public MemorySegment segment() {
    checkOpen();
    return segment;
  }

  /** Returns the host address, for the copies that take addresses. */
  public long address() {
    return segment().address();
  }

  /** Returns the size in bytes. */
  public long byteSize() {
    return segment.byteSize();
  }

  @Override
  protected void release() {
    var pointer = MemorySegment.ofAddress(segment.address());
    if (arena == null) {
      context().freeWhenIdle("cuMemHostUnregister", () -> cuda_h.cuMemHostUnregister(pointer));
    } else {
      arena.close();
      context().freeWhenIdle("cuMemFreeHost", () -> cuda_h.cuMemFreeHost(pointer));
    }
  }
}
