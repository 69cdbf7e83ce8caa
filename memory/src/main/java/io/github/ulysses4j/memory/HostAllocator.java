package io.github.ulysses4j.memory;

import io.github.ulysses4j.memory.internal.ByteSizes;
import java.lang.foreign.Arena;
import java.util.Optional;

/** Ordinary host memory. */
final class HostAllocator implements BlockAllocator {
  private static final int ALIGNMENT = 64;

  @Override
  @SuppressWarnings("MustBeClosedChecker") // the block owns its arena
  public Optional<Block> allocate(long bytes) {
    // An arena a block: freeing it makes a stale segment throw, where a plain free would crash.
    Arena arena = Arena.ofShared();
    try {
      var region = new MemoryRegion.Host(arena.allocate(bytes, ALIGNMENT));
      return Optional.of(
          new Block(region, () -> {}, () -> freeUnlessBorrowed(arena::close, bytes)));
    } catch (OutOfMemoryError e) {
      arena.close();
      return Optional.empty();
    }
  }

  static void freeUnlessBorrowed(Runnable free, long bytes) {
    try {
      free.run();
    } catch (IllegalStateException e) {
      // Someone is doing I/O or a native call on a stale borrow. A leak is the only safe answer.
      System.getLogger(MemoryPool.class.getName())
          .log(
              System.Logger.Level.WARNING,
              "Could not free {0}: its segment is still in use after its arena closed.",
              ByteSizes.format(bytes));
    }
  }
}
