package io.github.ulysses4j.memory;

import java.lang.foreign.MemorySegment;
import java.util.Optional;

/**
 * Gets blocks of memory from the system for a {@link MemoryPool}. The pool holds its lock while it
 * calls these methods, except for {@link #flush}.
 */
interface BlockAllocator {
  /** Returns a fresh block aligned to 64 bytes or more, or nothing if the system has no room. */
  Optional<Block> allocate(long bytes);

  /** Returns a region of no bytes, for empty tensors. */
  default MemoryRegion emptyRegion() {
    return new MemoryRegion.Host(MemorySegment.NULL);
  }

  /** Waits until the system has really taken back the blocks that were freed. */
  default void flush() {}

  /** Called once, when the pool is closed and its last block has been freed. */
  default void onPoolEmptied() {}

  /**
   * One allocation.
   *
   * @param recycle runs when the block returns to the pool. It makes the block's next user wait for
   *     any GPU work that is still queued on the block
   * @param free returns the block to the system
   */
  record Block(MemoryRegion region, Runnable recycle, Runnable free) {}
}
