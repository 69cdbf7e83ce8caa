package io.github.ulysses4j.memory;

import java.lang.foreign.MemorySegment;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Device or pinned memory. It keeps an event for the last use on each stream, where stream order
 * alone would not make the memory's next user wait for that use.
 */
final class CudaRegion implements MemoryRegion {
  enum Kind {
    /** A block of the owner's pool, which reuses it in the order of the owner's main stream. */
    POOLED,
    /** Device memory that the pool never reuses: a caller's own, or a scratch buffer. */
    BORROWED,
    PINNED
  }

  private final CudaResources owner;
  private final Kind kind;
  private final long address;
  private final @Nullable MemorySegment pinned;
  private final Map<CudaDevice, Event> lastUses = new HashMap<>(2);

  CudaRegion(CudaResources owner, Kind kind, long address) {
    this.owner = owner;
    this.kind = kind;
    this.address = address;
    this.pinned = null;
  }

  CudaRegion(CudaResources owner, MemorySegment pinned) {
    this.owner = owner;
    this.kind = Kind.PINNED;
    this.address = pinned.address();
    this.pinned = pinned;
  }

  long address() {
    return address;
  }

  @Override
  public boolean isOnHost() {
    return kind == Kind.PINNED;
  }

  @Override
  public boolean isAlive() {
    return !owner.isReleased();
  }

  @Override
  public MemorySegment segment() {
    awaitUses();
    return Objects.requireNonNull(pinned);
  }

  void awaitUses() {
    uses().forEach(Event::synchronize);
  }

  boolean isAddressableBy(CudaDevice device) {
    return kind == Kind.PINNED
        || owner.main.context().isSameAs(device.context())
        || (kind == Kind.POOLED && owner.allocator.isAccessibleFrom(device.gpu()));
  }

  /** Pinned memory belongs to no stream, so each use must wait for the earlier uses. */
  void beforeUse(CudaDevice user) {
    if (kind == Kind.PINNED) {
      orderAfterUses(user);
    }
  }

  synchronized void afterUse(CudaDevice user) {
    if (kind == Kind.PINNED || (kind == Kind.POOLED && user != owner.main)) {
      if (lastUses.get(user) instanceof StreamEvent lastUse) {
        lastUse.recordNow();
      } else {
        lastUses.put(user, user.record());
      }
    }
  }

  /** Makes a stream wait for all other streams' work on this memory. */
  synchronized void orderAfterUses(CudaDevice device) {
    lastUses.forEach(
        (user, event) -> {
          if (user != device) {
            device.waitFor(event);
          }
        });
  }

  synchronized void forgetUses() {
    lastUses.values().forEach(Event::close);
    lastUses.clear();
  }

  private synchronized List<Event> uses() {
    return List.copyOf(lastUses.values());
  }
}
