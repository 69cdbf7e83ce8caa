package io.github.ulysses4j.bindings.cuda;

import io.github.ulysses4j.bindings.cuda.raw.cuda_h;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/**
 * Pinned (page-locked) host memory, which a GPU can copy without making the host wait. Any number
 * of threads may use it, and its creator closes it. Closing first waits for all work in the
 * buffer's own context, but not for work in other contexts.
 */
public final class PinnedBuffer extends CudaResource {
  private final Arena arena;
  private final MemorySegment segment;

  @SuppressWarnings({"restricted", "MustBeClosedChecker"}) // release closes the arena
  PinnedBuffer(CudaContext context, long address, long bytes) {
    super(context, true);
    this.arena = Arena.ofShared();
    this.segment = MemorySegment.ofAddress(address).reinterpret(bytes, arena, null);
  }

  /** Returns the memory. Accessing the segment throws once the buffer is closed. */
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
    arena.close();
    context.freeWhenIdle("cuMemFreeHost", () -> cuda_h.cuMemFreeHost(pointer));
  }
}
