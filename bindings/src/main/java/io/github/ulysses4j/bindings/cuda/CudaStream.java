package io.github.ulysses4j.bindings.cuda;

import io.github.ulysses4j.bindings.cuda.raw.cuda_h;
import io.github.ulysses4j.bindings.internal.Require;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.function.BiConsumer;

/**
 * A queue of GPU work. Any number of threads may use a stream, and its creator closes it. Work that
 * is queued still runs after the close, and closing a borrowed stream does not destroy the caller's
 * {@code CUstream}.
 *
 * <p>A method returns as soon as its work is queued, unless it says that it waits. Until that work
 * is done, memory must stay allocated and host memory must not be touched. As in C, nothing checks
 * that an address is valid, and the destination always comes before the source.
 */
public final class CudaStream extends CudaResource {
  private static final long STAGING_BYTES = 16 << 20;

  private final MemorySegment handle;
  private final boolean owned;

  CudaStream(CudaContext context, long handle, boolean owned) {
    super(context, owned);
    this.handle = MemorySegment.ofAddress(handle);
    this.owned = owned;
  }

  static CudaStream borrow(CudaContext context, MemorySegment stream) {
    Require.offHeap(stream, "The stream's handle");
    if (stream.address() == cuda_h.CU_STREAM_PER_THREAD().address()) {
      throw new IllegalArgumentException(
          "CU_STREAM_PER_THREAD is a different stream on each thread, so it cannot be borrowed. Pass a stream of your own, or NULL.");
    }
    long owner = context.fetchLong("cuStreamGetCtx", out -> cuda_h.cuStreamGetCtx(stream, out));
    if (owner != context.handle().address()) {
      throw new IllegalArgumentException(
          "The stream belongs to context 0x%x, not to %s. Borrow it from its own context."
              .formatted(owner, context));
    }
    return new CudaStream(context, stream.address(), false);
  }

  /** Returns the {@code CUstream}. */
  public MemorySegment handle() {
    checkOpen();
    return handle;
  }

  /** Tells, without waiting, whether all queued work is done. */
  public boolean query() {
    return context.isReady("cuStreamQuery", () -> cuda_h.cuStreamQuery(handle()));
  }

  /** Tells whether the stream's work is being captured into a CUDA graph instead of running. */
  public boolean isCapturing() {
    int status =
        context.fetchInt("cuStreamIsCapturing", out -> cuda_h.cuStreamIsCapturing(handle(), out));
    return status != cuda_h.CU_STREAM_CAPTURE_STATUS_NONE();
  }

  /** Waits until all queued work is done. */
  public void synchronize() {
    context.runBlocking("cuStreamSynchronize", () -> cuda_h.cuStreamSynchronize(handle()));
  }

  /**
   * Makes later work on this stream wait for the event's most recent {@linkplain CudaEvent#record
   * record}. The event may belong to another context.
   */
  public void waitFor(CudaEvent event) {
    context.run("cuStreamWaitEvent", () -> cuda_h.cuStreamWaitEvent(handle(), event.handle(), 0));
  }

  /** Allocates from the GPU's current pool, in this stream's order, and returns the address. */
  public long allocate(long bytes) {
    Require.atLeast(1, bytes, "The size in bytes");
    return context.fetchLong(
        "cuMemAllocAsync", out -> cuda_h.cuMemAllocAsync(out, bytes, handle()));
  }

  /** Returns memory to its pool, after the work queued so far on this stream. */
  public void free(long address) {
    Require.address(address, 1, "The memory to free");
    context.run("cuMemFreeAsync", () -> cuda_h.cuMemFreeAsync(address, handle()));
  }

  /** Copies between any two addresses, on a GPU or on the host. */
  public void copy(long to, long from, long bytes) {
    if (hasWork(to, from, bytes)) {
      context.run("cuMemcpyAsync", () -> cuda_h.cuMemcpyAsync(to, from, bytes, handle()));
    }
  }

  /** Copies between the device memory of two contexts, with or without peer access. */
  public void copyPeer(
      long to, CudaContext toContext, long from, CudaContext fromContext, long bytes) {
    if (hasWork(to, from, bytes)) {
      context.run(
          "cuMemcpyPeerAsync",
          () ->
              cuda_h.cuMemcpyPeerAsync(
                  to, toContext.handle(), from, fromContext.handle(), bytes, handle()));
    }
  }

  /** Copies all of a native segment to the device. It may wait, unless the segment is pinned. */
  public void copyToDevice(long to, MemorySegment from) {
    Require.offHeap(from, "The source");
    if (hasWork(to, from.address(), from.byteSize())) {
      context.run(
          "cuMemcpyHtoDAsync_v2",
          () -> cuda_h.cuMemcpyHtoDAsync_v2(to, from, from.byteSize(), handle()));
    }
  }

  /** Fills all of a native segment from the device. It may wait, unless the segment is pinned. */
  public void copyToHost(MemorySegment to, long from) {
    Require.offHeap(to, "The destination");
    if (to.isReadOnly()) {
      throw new IllegalArgumentException("The destination is read-only. Pass a writable segment.");
    }
    if (hasWork(to.address(), from, to.byteSize())) {
      context.run(
          "cuMemcpyDtoHAsync_v2",
          () -> cuda_h.cuMemcpyDtoHAsync_v2(to, from, to.byteSize(), handle()));
    }
  }

  /** Sets bytes of device memory to one value. */
  public void fillBytes(long to, byte value, long count) {
    if (hasWork(to, to, count)) {
      context.run("cuMemsetD8Async", () -> cuda_h.cuMemsetD8Async(to, value, count, handle()));
    }
  }

  /** Sets 32-bit words of device memory to one value. */
  public void fillInts(long to, int value, long count) {
    if (hasWork(to, to, count)) {
      Require.address(to, Integer.BYTES, "The destination");
      context.run("cuMemsetD32Async", () -> cuda_h.cuMemsetD32Async(to, value, count, handle()));
    }
  }

  /** Copies a native or heap segment to the device, and waits until the copy is done. */
  public void upload(long to, MemorySegment from) {
    throughStagingBuffer(
        from,
        (stage, offset) -> {
          stage.copyFrom(from.asSlice(offset, stage.byteSize()));
          copyToDevice(to + offset, stage);
          synchronize();
        });
  }

  /** Fills a native or heap segment from the device, and waits until the copy is done. */
  public void download(MemorySegment to, long from) {
    throughStagingBuffer(
        to,
        (stage, offset) -> {
          copyToHost(stage, from + offset);
          synchronize();
          to.asSlice(offset).copyFrom(stage);
        });
  }

  @Override
  protected void release() {
    if (owned) {
      context.run("cuStreamDestroy_v2", () -> cuda_h.cuStreamDestroy_v2(handle));
    }
  }

  /** Throws unless this stream is in the context of the event or kernel named by {@code what}. */
  void requireContext(CudaContext other, String what) {
    if (!context.isSameAs(other)) {
      throw new IllegalArgumentException(
          "The stream is in %s, but the %s is in %s. Both must be in one context."
              .formatted(context, what, other));
    }
  }

  private void throughStagingBuffer(MemorySegment host, BiConsumer<MemorySegment, Long> step) {
    // Wait first. A copy of pageable memory would wait for the queued work inside the driver, and
    // block a virtual thread's carrier meanwhile.
    synchronize();
    try (var arena = Arena.ofConfined()) {
      MemorySegment stage = arena.allocate(Math.min(host.byteSize(), STAGING_BYTES));
      for (long offset = 0; offset < host.byteSize(); offset += STAGING_BYTES) {
        step.accept(stage.asSlice(0, Math.min(STAGING_BYTES, host.byteSize() - offset)), offset);
      }
    }
  }

  private boolean hasWork(long to, long from, long size) {
    checkOpen();
    Require.atLeast(0, size, "The size");
    if (size == 0) {
      return false;
    }
    Require.address(to, 1, "The destination");
    Require.address(from, 1, "The source");
    return true;
  }
}
