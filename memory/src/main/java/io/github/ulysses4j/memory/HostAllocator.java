package io.github.ulysses4j.memory;

import io.github.ulysses4j.memory.internal.ByteSizes;
import java.lang.foreign.Arena;
import java.util.Optional;

/** Allocates ordinary off-heap host memory. */
final class HostAllocator implements BlockAllocator {
  private static final int ALIGNMENT = 64;

  @Override
  @SuppressWarnings("MustBeClosedChecker") // the block owns its arena
  public Optional<Block> allocate(long bytes) {
    // Each block has its own arena. Once that closes, using a stale segment throws, whereas after
    // a plain free it could crash the JVM.
    Arena arena = Arena.ofShared();
    try {
      var region = new MemoryRegion.Host(arena.allocate(bytes, ALIGNMENT));
      return Optional.of(new Block(region, () -> {}, () -> freeUnlessInUse(arena::close, bytes)));
    } catch (OutOfMemoryError e) {
      arena.close();
      return Optional.empty();
    }
  }

  static void freeUnlessInUse(Runnable free, long bytes) {
    try {
      free.run();
    } catch (IllegalStateException e) {
      // I/O or a native call is still using the segment of a closed tensor. Leaking the block is
      // the only safe choice.
      System.getLogger(MemoryPool.class.getName())
          .log(
              System.Logger.Level.WARNING,
              "Could not free {0}: its segment is still in use after its arena closed.",
              ByteSizes.format(bytes));
    }
  }
}
