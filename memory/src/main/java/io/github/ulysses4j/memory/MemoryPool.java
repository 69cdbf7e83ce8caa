package io.github.ulysses4j.memory;

import io.github.ulysses4j.memory.BlockAllocator.Block;
import io.github.ulysses4j.memory.internal.ByteSizes;
import java.util.ArrayDeque;
import java.util.LinkedHashMap;
import java.util.Optional;

/**
 * A device's caching allocator. It counts and limits the memory in use, and keeps freed blocks for
 * reuse, since fresh memory costs about half a second per GiB. Requests are rounded up by {@link
 * #blockSize}, and all counts are of rounded sizes. The limit covers cached blocks too, and they
 * are dropped before a request is refused.
 *
 * <p>A GPU's pool is stream-ordered: a freed block can be reused at once, and its next user's work
 * runs after the work already queued on it.
 *
 * <p>The device owns its pool. Any thread may use it.
 */
public final class MemoryPool {
  private static final int ALIGNMENT = 64;
  private static final int SIZES_PER_DOUBLING = 32;
  private static final long MAX_BLOCK = 1L << 60;

  /** The pool holds at most twice its highest use plus this, however much the sizes vary. */
  private static final long CACHE_ALLOWANCE = 64L << 20;

  /** Free blocks by size. The size that was used longest ago comes first. No queue is empty. */
  private final LinkedHashMap<Long, ArrayDeque<Block>> cache = new LinkedHashMap<>(16, 0.75f, true);

  private final BlockAllocator allocator;
  private long limit = Long.MAX_VALUE;
  private long live;
  private long cached;
  private long peak;
  private long highestUse;
  private long systemAllocations;
  private boolean closed;

  MemoryPool(BlockAllocator allocator) {
    this.allocator = allocator;
  }

  /**
   * Returns the bytes that a request of this size takes from a pool. Rounding adds at most 1/32 of
   * the size, or 63 bytes if that is more.
   */
  public static long blockSize(long bytes) {
    if (bytes > MAX_BLOCK) {
      return bytes;
    }
    long step = Math.max(ALIGNMENT, Long.highestOneBit(bytes) / SIZES_PER_DOUBLING);
    return Math.ceilDiv(bytes, step) * step;
  }

  /** Returns the bytes in use now. */
  public synchronized long liveBytes() {
    return live;
  }

  /** Returns the most bytes that were in use at once since {@link #resetPeak}. */
  public synchronized long peakBytes() {
    return peak;
  }

  /** Returns the bytes that are free but not yet returned to the system. */
  public synchronized long cachedBytes() {
    return cached;
  }

  /** Returns how often the pool has asked the system for memory. */
  public synchronized long systemAllocations() {
    return systemAllocations;
  }

  /** Lowers the peak to what is in use now. */
  public synchronized void resetPeak() {
    peak = live;
  }

  /** Returns the most bytes that this pool may hold; {@code Long.MAX_VALUE} until one is set. */
  public synchronized long limit() {
    return limit;
  }

  /** Sets the most bytes that this pool may hold. Tensors in use are not affected. */
  public synchronized void setLimit(long bytes) {
    if (bytes < 0) {
      throw new IllegalArgumentException(
          "The memory limit is %d, but it cannot be negative. Pass Long.MAX_VALUE for no limit."
              .formatted(bytes));
    }
    limit = bytes;
    shrinkCacheTo(limit - live);
  }

  /** Returns all cached memory to the system. On a GPU this waits for the queued work. */
  public void trim() {
    synchronized (this) {
      shrinkCacheTo(0);
    }
    allocator.flush();
  }

  synchronized void close() {
    if (!closed) {
      closed = true;
      enforceLimit();
    }
  }

  /** Returns uninitialized memory of at least this size for a device. */
  Storage allocate(Device device, long bytes) {
    if (bytes == 0) {
      return new Storage(device, allocator.emptyRegion(), () -> {});
    }
    long size = blockSize(bytes);
    Block block = take(size);
    return new Storage(device, block.region(), () -> giveBack(block, size));
  }

  private synchronized Block take(long size) {
    if (closed) {
      throw new IllegalStateException("The device is closed. Keep it open while you allocate.");
    }
    if (size > limit - live) {
      throw new MemoryLimitException(
          ("Cannot allocate %s: %s is in use, and the limit is %s."
                  + " Raise the limit, use more ranks, or release tensors sooner.")
              .formatted(ByteSizes.format(size), ByteSizes.format(live), ByteSizes.format(limit)));
    }
    ArrayDeque<Block> blocks = cache.get(size);
    Block block = blocks != null ? takeCached(size, blocks) : takeFresh(size);
    live += size;
    peak = Math.max(peak, live);
    highestUse = Math.max(highestUse, live);
    return block;
  }

  private synchronized void giveBack(Block block, long size) {
    block.recycle().run();
    live -= size;
    cached += size;
    cache.computeIfAbsent(size, _ -> new ArrayDeque<>()).push(block);
    enforceLimit();
  }

  private void enforceLimit() {
    shrinkCacheTo(closed ? 0 : limit - live);
    if (closed && live == 0) {
      allocator.onPoolEmptied();
    }
  }

  private Block takeCached(long size, ArrayDeque<Block> blocks) {
    Block block = blocks.pop();
    if (blocks.isEmpty()) {
      cache.remove(size);
    }
    cached -= size;
    return block;
  }

  private Block takeFresh(long size) {
    if (size > MAX_BLOCK) {
      throw refusedBySystem(size);
    }
    long use = live + size;
    shrinkCacheTo(Math.min(limit, 2 * Math.max(highestUse, use) + CACHE_ALLOWANCE) - use);
    Optional<Block> block = allocator.allocate(size);
    if (block.isEmpty() && cached > 0) {
      shrinkCacheTo(0);
      block = allocator.allocate(size);
    }
    systemAllocations += block.isPresent() ? 1 : 0;
    return block.orElseThrow(() -> refusedBySystem(size));
  }

  private MemoryLimitException refusedBySystem(long size) {
    return new MemoryLimitException(
        "The system refused %s, with %s in use on this device. Use smaller tensors or more ranks."
            .formatted(ByteSizes.format(size), ByteSizes.format(live)));
  }

  private void shrinkCacheTo(long bytes) {
    while (cached > Math.max(0, bytes)) {
      // Not through takeCached: a look-up by key would mark this size as the one used last.
      var oldest = cache.firstEntry();
      Block block = oldest.getValue().removeLast();
      if (oldest.getValue().isEmpty()) {
        cache.pollFirstEntry();
      }
      cached -= oldest.getKey();
      block.free().run();
    }
  }
}
