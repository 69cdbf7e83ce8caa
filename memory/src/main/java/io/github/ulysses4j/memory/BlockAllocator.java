package io.github.ulysses4j.memory;

import java.lang.foreign.MemorySegment;
import java.util.Optional;

/** Where a {@link MemoryPool} gets its blocks. The pool holds its lock while it calls. */
interface BlockAllocator {
  /** Returns a fresh block aligned to 64 bytes or more, or nothing if the system has no room. */
  Optional<Block> allocate(long bytes);

  /** Returns a region of no bytes, for empty tensors. */
  default MemoryRegion emptyRegion() {
    return new MemoryRegion.Host(MemorySegment.NULL);
  }

  /** Waits until the blocks that were freed are really the system's again. It needs no lock. */
  default void flush() {}

  /** Says that the pool is closed and holds no block. It is called once. */
  default void onPoolEmptied() {}

  /**
   * One allocation.
   *
   * @param recycle orders the block's next user behind the work that is still queued on it
   */
  record Block(MemoryRegion region, Runnable recycle, Runnable free) {}
}
