package io.github.ulysses4j.collectives.transport.link;

import io.github.ulysses4j.collectives.Link;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import java.util.Objects;
import java.util.function.BiConsumer;
import org.jspecify.annotations.Nullable;

/**
 * A view as the bytes of its elements in row-major order, which is how it travels over a {@link
 * Link}. Offsets and lengths are in bytes, and are whole elements. It borrows the view.
 */
final class ViewBytes {
  /** For contiguous runs shorter than this, a message for each run costs more than a copy. */
  private static final long SHORTEST_RUN_BYTES = 128 << 10;

  final Tensor view;
  private final @Nullable MemorySegment memory;

  /** The length of a contiguous run or slot. A chunk must not cross a multiple of it. */
  private final long runBytes;

  /** The same length for the peer's view, once that is matched with this one. */
  long peersRunBytes;

  /** How much of the view has been handed to the link. */
  long moved;

  /** A view that is not {@link #isDirect} goes through slots of this size. */
  ViewBytes(Tensor view, long slotBytes) {
    this.view = view;
    boolean direct = view.elementCount() > 0 && isReachable(view) && hasLongRuns(view);
    this.memory = direct ? view.segment() : null;
    this.runBytes = direct ? runBytesOf(view) : slotBytes;
  }

  /** Returns whether a view is in native host memory. */
  static boolean isReachable(Tensor view) {
    return !(view.device() instanceof CudaDevice) && view.segment().isNative();
  }

  /** Reads only the shape and strides. */
  static boolean hasLongRuns(Tensor view) {
    return runBytesOf(view) >= Math.min(view.byteSize(), SHORTEST_RUN_BYTES);
  }

  /** Returns whether the link reads or writes the view's own memory. */
  boolean isDirect() {
    return memory != null;
  }

  /** Returns the length of the longest next chunk that is contiguous at both ends. */
  long nextRun() {
    long run = Math.min(runBytes - moved % runBytes, peersRunBytes - moved % peersRunBytes);
    return Math.min(view.byteSize() - moved, run);
  }

  ControlMessage.View describe() {
    return new ControlMessage.View(view.toString(), runBytes);
  }

  /** Returns a direct view's own memory for a chunk. */
  MemorySegment slice(long offset, long length) {
    long rest = offset / view.dtype().byteSize();
    long element = 0;
    for (int axis = view.axes() - 1; axis >= 0; axis--) {
      element += rest % view.size(axis) * view.stride(axis);
      rest /= view.size(axis);
    }
    return Objects.requireNonNull(memory).asSlice(element * view.dtype().byteSize(), length);
  }

  void pack(long offset, MemorySegment chunk) {
    forEachSubview(view, offset, chunk, (subview, packed) -> packed.copyFrom(subview));
  }

  void unpack(long offset, MemorySegment chunk) {
    forEachSubview(view, offset, chunk, Tensor::copyFrom);
  }

  /** Splits a chunk into rectangular subviews, and passes each with its part of the bytes. */
  private static void forEachSubview(
      Tensor view, long offset, MemorySegment chunk, BiConsumer<Tensor, Tensor> copy) {
    if (chunk.byteSize() == view.byteSize()) {
      copy.accept(view, Tensor.wrap(chunk, view.dtype(), view.shape()));
      return;
    }
    long rowBytes = view.byteSize() / view.size(0);
    for (long done = 0; done < chunk.byteSize(); ) {
      long row = (offset + done) / rowBytes;
      long within = (offset + done) % rowBytes;
      long left = chunk.byteSize() - done;
      long rows = within == 0 ? left / rowBytes : 0;
      long length = rows > 0 ? rows * rowBytes : Math.min(left, rowBytes - within);
      Tensor subview = rows > 0 ? view.slice(0, row, rows) : view.select(0, row);
      forEachSubview(subview, within, chunk.asSlice(done, length), copy);
      done += length;
    }
  }

  private static long runBytesOf(Tensor view) {
    long run = 1;
    for (int axis = view.axes() - 1; axis >= 0; axis--) {
      if (view.size(axis) > 1 && view.stride(axis) != run) {
        break;
      }
      run *= view.size(axis);
    }
    return run * view.dtype().byteSize();
  }
}
