package io.github.ulysses4j.memory;

import io.github.ulysses4j.bindings.cuda.PinnedBuffer;
import java.util.Optional;

/**
 * Allocates pinned (page-locked) host memory. A cached block remembers the GPU work queued on it,
 * so its next user waits for that work.
 */
record PinnedAllocator(CudaResources owner) implements BlockAllocator {
  @Override
  public Optional<Block> allocate(long bytes) {
    return CudaResources.unlessOutOfMemory(() -> owner.main.context().allocatePinned(bytes))
        .map(buffer -> blockOf(buffer, bytes));
  }

  private Block blockOf(PinnedBuffer buffer, long bytes) {
    var region = new CudaRegion(owner, buffer.segment());
    Runnable free =
        () -> {
          CudaResources.ignoringFailure(region::awaitUses);
          region.forgetUses();
          CudaResources.ignoringFailure(() -> HostAllocator.freeUnlessInUse(buffer::close, bytes));
        };
    return new Block(region, () -> {}, free);
  }

  @Override
  public void onPoolEmptied() {
    owner.onPoolEmptied();
  }
}
