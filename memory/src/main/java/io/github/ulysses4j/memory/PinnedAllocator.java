package io.github.ulysses4j.memory;

import io.github.ulysses4j.bindings.cuda.CudaException;
import io.github.ulysses4j.bindings.cuda.PinnedBuffer;
import java.util.Optional;

/**
 * Allocates pinned (page-locked) host memory. A cached block remembers the GPU work queued on it,
 * so its next user waits for that work.
 */
final class PinnedAllocator implements BlockAllocator {
  private final CudaResources owner;

  PinnedAllocator(CudaResources owner) {
    this.owner = owner;
  }

  @Override
  public Optional<Block> allocate(long bytes) {
    PinnedBuffer buffer;
    try {
      buffer = owner.main.context().allocatePinned(bytes);
    } catch (CudaException e) {
      if (e.isOutOfMemory()) {
        return Optional.empty();
      }
      throw e;
    }
    var region = new CudaRegion(owner, buffer.segment());
    Runnable free =
        () -> {
          CudaResources.ignoringFailure(region::awaitUses);
          region.forgetUses();
          CudaResources.ignoringFailure(() -> HostAllocator.freeUnlessInUse(buffer::close, bytes));
        };
    return Optional.of(new Block(region, () -> {}, free));
  }

  @Override
  public void onPoolEmptied() {
    owner.onPoolEmptied();
  }
}
