package io.github.ulysses4j.memory;

import java.lang.foreign.MemorySegment;

/** A run of bytes: in ordinary host memory, or in memory that a GPU can reach. */
sealed interface MemoryRegion permits MemoryRegion.Host, MemoryRegion.Absent, CudaRegion {
  long byteSize();

  /** Returns whether Java may touch it. */
  boolean isOnHost();

  boolean isAlive();

  boolean isReadOnly();

  /** Returns the bytes once no GPU is using them. Only for a region that {@link #isOnHost}. */
  MemorySegment segment();

  record Host(MemorySegment segment) implements MemoryRegion {
    @Override
    public long byteSize() {
      return segment.byteSize();
    }

    @Override
    public boolean isOnHost() {
      return true;
    }

    @Override
    public boolean isAlive() {
      return segment.scope().isAlive();
    }

    @Override
    public boolean isReadOnly() {
      return segment.isReadOnly();
    }
  }

  /** What lies under a {@link Tensor#placeholder}. */
  record Absent() implements MemoryRegion {
    @Override
    public long byteSize() {
      return 0;
    }

    @Override
    public boolean isOnHost() {
      return true;
    }

    @Override
    public boolean isAlive() {
      return true;
    }

    @Override
    public boolean isReadOnly() {
      return false;
    }

    @Override
    public MemorySegment segment() {
      throw new IllegalStateException(
          "A placeholder has a shape but no elements. Allocate the tensor from an arena instead.");
    }
  }
}
