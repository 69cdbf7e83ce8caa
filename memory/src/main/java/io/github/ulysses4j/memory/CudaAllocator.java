package io.github.ulysses4j.memory;

import static io.github.ulysses4j.memory.CudaResources.unlessOutOfMemory;

import io.github.ulysses4j.bindings.cuda.CudaMemoryPool;
import io.github.ulysses4j.bindings.cuda.CudaStream;
import io.github.ulysses4j.bindings.cuda.Gpu;
import io.github.ulysses4j.memory.CudaRegion.Kind;
import io.github.ulysses4j.memory.internal.ByteSizes;
import io.github.ulysses4j.memory.layout.Geometry;
import java.util.Optional;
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
    return tryAllocate(owner.main.stream(), Kind.POOLED, bytes).map(this::blockOf);
  }

  private Block blockOf(CudaRegion region) {
    Runnable recycle =
        () -> {
          CudaResources.ignoringFailure(() -> region.orderAfterUses(owner.main));
          region.forgetUses();
        };
    return new Block(region, recycle, () -> free(owner.main.stream(), region));
  }

  /**
   * Allocates a short-lived buffer for one stream straight from the driver. It bypasses the {@link
   * MemoryPool}, so that tensors can still be read when their device is closed or at its limit.
   */
  Tensor.Lease scratch(CudaDevice device, DType dtype, long[] shape) {
    Geometry geometry = Geometry.contiguous(shape);
    long bytes = geometry.spanBytes(dtype);
    Optional<CudaRegion> found = tryAllocate(device.stream(), Kind.BORROWED, bytes);
    if (found.isEmpty()) {
      owner.memory.trim();
      found = tryAllocate(device.stream(), Kind.BORROWED, bytes);
    }
    if (found.isEmpty()) {
      throw new MemoryLimitException(
          "%s has no room for a buffer of %s. Close some tensors first."
              .formatted(owner.main, ByteSizes.format(bytes)));
    }
    CudaRegion region = found.get();
    var storage = new Storage(device, region, () -> free(device.stream(), region));
    Tensor.Lease lease = new Tensor(storage, dtype, geometry).retain();
    storage.close(); // leaves the lease as the only holder
    return lease;
  }

  private Optional<CudaRegion> tryAllocate(CudaStream stream, Kind kind, long bytes) {
    owner.refuseCapture(stream);
    return unlessOutOfMemory(() -> new CudaRegion(owner, kind, pool.allocate(bytes, stream)));
  }

  private void free(CudaStream stream, CudaRegion region) {
    CudaResources.ignoringFailure(() -> pool.free(region.address(), stream));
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
    return new CudaRegion(owner, Kind.BORROWED, 0);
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
