package io.github.ulysses4j.memory.internal;

import io.github.ulysses4j.bindings.cublas.Cublas;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.Workers;
import io.github.ulysses4j.memory.cuda.ElementwiseKernels;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;
import java.util.function.LongConsumer;

/**
 * The one bridge to package-private methods of the {@code memory} package. The sibling modules and
 * this module's subpackages need them, but users do not.
 */
public interface MemoryInternals {
  /** The implementation, which is loaded by reflection because it is package-private. */
  MemoryInternals INTERNALS = load();

  /**
   * Returns a contiguous tensor with no memory, for a dry run. Its views work as usual, but
   * touching an element throws {@link IllegalStateException}. The shape may hold more elements or
   * bytes than a long can count: {@code elementCount} and {@code byteSize} then return {@code
   * Long.MAX_VALUE}, the strides wrap around, and {@code isContiguous} may wrongly be true for a
   * view of that size.
   */
  Tensor placeholder(DType dtype, long... shape);

  /** Returns whether the two share at least one byte. It never waits for a GPU. */
  boolean overlap(Tensor one, Tensor other);

  /** Returns whether the two are one nonempty view: equal in memory, type, shape and strides. */
  boolean areSame(Tensor one, Tensor other);

  /** Returns a written view and another view of either list that share memory, if there are any. */
  Optional<List<Tensor>> overlapAmong(List<Tensor> written, List<Tensor> read);

  /** Returns the bytes of a contiguous i64 vector as a vector of another type. */
  Tensor reinterpret(Tensor words, DType dtype);

  /** Returns a read-only view. Its own views and its segment are read-only too. */
  Tensor asReadOnly(Tensor tensor);

  /**
   * Returns whether the tensor's memory may have been read or written since the last call. A
   * lease's tensor and its views are tracked separately from the original.
   */
  boolean getAndClearAccessed(Tensor tensor);

  /** Returns how many items the loops have finished, which tells a busy rank from a stuck one. */
  long completedItems(Workers workers);

  /**
   * As {@link #forEachWithoutQueueing}, for loops of about a millisecond or less that come in quick
   * succession. Afterwards the threads spin briefly instead of sleeping.
   */
  void forEachInBurst(Workers workers, long items, Function<Workers.Loop, LongConsumer> perThread);

  /** Lets the peer's kernels reach the owner's pool. Returns false if the hardware cannot. */
  boolean grantAccess(CudaDevice owner, CudaDevice peer);

  /** Returns whether the device's kernels can read and write the tensor. */
  boolean canAddress(CudaDevice device, Tensor tensor);

  /**
   * Runs a check each time the host has waited for the device or for its communication device, and
   * lets the check's exception through. So the output of an aborted collective is never read as a
   * result.
   */
  WaitGuard guardWaits(CudaDevice device, Runnable check);

  // The methods below serve this module's own subpackages.

  /** Returns {@link Tensor#segment} without marking it as exposed. The caller holds a lease. */
  MemorySegment span(Tensor tensor);

  /** Returns the address at which a GPU finds the first element of a device or pinned tensor. */
  long address(Tensor tensor);

  /**
   * As {@link Workers#forEach}, but the caller starts work at once, and idle workers join it. It
   * suits short, memory-bound work: a transfer must not queue behind the kernel that it should
   * overlap.
   */
  void forEachWithoutQueueing(
      Workers workers, long items, Function<Workers.Loop, LongConsumer> perThread);

  /** Returns a contiguous buffer with a nonempty tensor's type and shape. No pool counts it. */
  Tensor.Lease scratch(CudaDevice device, Tensor like);

  /** Returns the kernels that the device loaded when it opened. */
  ElementwiseKernels kernels(CudaDevice device);

  /** Returns the cuBLAS handle of the device's stream. */
  Cublas cublas(CudaDevice device);

  /** A check from {@link #guardWaits}. Whoever added it closes it, from any thread. */
  interface WaitGuard extends AutoCloseable {
    /** Removes the check. Closing twice is harmless. */
    @Override
    void close();
  }

  private static MemoryInternals load() {
    try {
      var constructor =
          Class.forName(Tensor.class.getPackageName() + ".MemoryInternalsImpl")
              .asSubclass(MemoryInternals.class)
              .getDeclaredConstructor();
      constructor.setAccessible(true);
      return constructor.newInstance();
    } catch (ReflectiveOperationException e) {
      throw new LinkageError("The memory module's classes are of different versions.", e);
    }
  }
}
