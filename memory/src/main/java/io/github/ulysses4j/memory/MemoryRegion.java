package io.github.ulysses4j.memory;

import java.lang.foreign.MemorySegment;

/** A range of bytes, in ordinary host memory or in memory that a GPU can reach. */
sealed interface MemoryRegion permits MemoryRegion.Host, MemoryRegion.Placeholder, CudaRegion {

  /** Returns whether Java code can read this memory. */
  default boolean isOnHost() {
    return true;
  }

  /** Returns false once the arena or the GPU context that holds this memory has closed. */
  default boolean isAlive() {
    return true;
  }

  default boolean isReadOnly() {
    return false;
  }

  /** Waits for any GPU work on the memory, and returns it. Call it only if {@link #isOnHost}. */
  MemorySegment segment();

  record Host(MemorySegment segment) implements MemoryRegion {

    @Override
    public boolean isAlive() {
      return segment.scope().isAlive();
    }

    @Override
    public boolean isReadOnly() {
      return segment.isReadOnly();
    }
  }

  /** The region of a placeholder tensor, which has a shape but no memory. */
  record Placeholder() implements MemoryRegion {

    @Override
    public MemorySegment segment() {
      throw new IllegalStateException(
          "A placeholder has a shape but no elements. Allocate the tensor from an arena instead.");
    }
  }
}
