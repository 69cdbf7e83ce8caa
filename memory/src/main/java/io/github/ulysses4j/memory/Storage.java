package io.github.ulysses4j.memory;

import java.lang.foreign.MemorySegment;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * The reference-counted memory of a tensor and its views. The owner holds one reference and each
 * running operation holds another, so closing a tensor early never gives memory that is in use to
 * someone else.
 */
final class Storage {
  private final Device device;
  private final MemoryRegion region;
  private final Runnable onFree;
  private final AtomicInteger references = new AtomicInteger(1);
  private volatile boolean closed;
  private volatile boolean accessed;
  private volatile boolean exposed;

  Storage(Device device, MemorySegment segment, Runnable onFree) {
    this(device, new MemoryRegion.Host(segment), onFree);
  }

  Storage(Device device, MemoryRegion region, Runnable onFree) {
    this.device = device;
    this.region = region;
    this.onFree = onFree;
  }

  Device device() {
    return device;
  }

  MemoryRegion region() {
    return region;
  }

  boolean isOpen() {
    return !closed && region.isAlive();
  }

  void markAccessed() {
    if (!accessed) { // checked first, so that threads do not contend for the cache line
      accessed = true;
    }
  }

  /** Notes that a caller has a raw segment or address, through which accesses cannot be tracked. */
  void markExposed() {
    if (!exposed) {
      exposed = true;
    }
  }

  /**
   * Returns whether the elements may have been read or written since the last call, and clears that
   * flag. It is always true while a lease is open, and after {@link #markExposed}.
   */
  boolean getAndClearAccessed() {
    boolean was = exposed || references.get() > 1 || accessed;
    accessed = false;
    return was;
  }

  /** Takes a reference, unless the last one is gone. */
  boolean tryRetain() {
    return references.getAndUpdate(count -> count == 0 ? 0 : count + 1) > 0;
  }

  void release() {
    markAccessed();
    if (references.decrementAndGet() == 0) {
      onFree.run();
    }
  }

  /** Drops the owner's reference. The owner calls this once. */
  void close() {
    closed = true;
    release();
  }
}
