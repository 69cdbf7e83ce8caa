package io.github.ulysses4j.memory;

import io.github.ulysses4j.bindings.cuda.CudaException;
import io.github.ulysses4j.bindings.cuda.CudaMemoryPool;
import io.github.ulysses4j.bindings.cuda.CudaStream;
import io.github.ulysses4j.bindings.cuda.Gpu;
import io.github.ulysses4j.memory.internal.ByteSizes;
import io.github.ulysses4j.memory.layout.Geometry;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Allocates device memory with the driver's stream-ordered allocator. Unlike {@code cuMemAlloc} and
 * {@code cuMemFree}, it never waits for running kernels. Such a wait could deadlock, because the
 * kernel may be a peer's collective that is waiting for this rank.
 */
final class CudaAllocator implements BlockAllocator {
  private final CudaResources owner;
  private final CudaMemoryPool pool;
  private final Set<Gpu> peers = ConcurrentHashMap.newKeySet();

  CudaAllocator(CudaResources owner, CudaMemoryPool pool) {
    this.owner = owner;
    this.pool = pool;
    // The driver's release threshold also counts memory that is in use. With a lower threshold, a
    // busy pool would unmap every scratch buffer at the next synchronization. Instead, flush
    // returns the spare memory.
    pool.setReleaseThreshold(Long.MAX_VALUE);
  }

  @Override
  public Optional<Block> allocate(long bytes) {
    CudaStream stream = owner.main.stream();
    OptionalLong found = tryAllocate(stream, bytes);
    if (found.isEmpty()) {
      return Optional.empty();
    }
    var region = new CudaRegion(owner, CudaRegion.Kind.POOLED, found.getAsLong(), bytes);
    Runnable recycle =
        () -> {
          CudaResources.ignoringFailure(() -> region.orderAfterUses(owner.main));
          region.forgetUses();
        };
    return Optional.of(new Block(region, recycle, () -> free(stream, region.address())));
  }

  /**
   * Allocates a short-lived buffer for one stream straight from the driver. It bypasses the {@link
   * MemoryPool}, so that tensors can still be read when their device is closed or at its limit.
   */
  Tensor.Lease scratch(CudaDevice device, DType dtype, long[] shape) {
    Geometry geometry = Geometry.contiguous(shape);
    long bytes = geometry.spanBytes(dtype);
    CudaStream stream = device.stream();
    OptionalLong found = tryAllocate(stream, bytes);
    if (found.isEmpty()) {
      owner.memory.trim();
      found = tryAllocate(stream, bytes);
    }
    if (found.isEmpty()) {
      throw new MemoryLimitException(
          "%s has no room for a buffer of %s. Close some tensors first."
              .formatted(owner.main, ByteSizes.format(bytes)));
    }
    var region = new CudaRegion(owner, CudaRegion.Kind.BORROWED, found.getAsLong(), bytes);
    var storage = new Storage(device, region, () -> free(stream, region.address()));
    Tensor.Lease lease = new Tensor(storage, dtype, geometry).retain();
    storage.close(); // leaves the lease as the only holder
    return lease;
  }

  private OptionalLong tryAllocate(CudaStream stream, long bytes) {
    owner.refuseCapture(stream);
    try {
      return OptionalLong.of(pool.allocate(bytes, stream));
    } catch (CudaException e) {
      if (e.isOutOfMemory()) {
        return OptionalLong.empty();
      }
      throw e;
    }
  }

  private void free(CudaStream stream, long address) {
    CudaResources.ignoringFailure(() -> pool.free(address, stream));
  }

  boolean grantAccess(Gpu peer) {
    Gpu own = owner.main.gpu();
    if (!peer.equals(own) && !peers.contains(peer)) {
      if (!peer.canAccess(own)) {
        return false;
      }
      pool.grantAccess(peer);
      peers.add(peer);
    }
    return true;
  }

  boolean isAccessibleFrom(Gpu gpu) {
    return peers.contains(gpu);
  }

  @Override
  public MemoryRegion emptyRegion() {
    return new CudaRegion(owner, CudaRegion.Kind.BORROWED, 0, 0);
  }

  @Override
  public void flush() {
    if (!owner.isReleased()) {
      owner.main.synchronize();
      pool.trimTo(0);
    }
  }

  @Override
  public void onPoolEmptied() {
    owner.onPoolEmptied();
  }
}
