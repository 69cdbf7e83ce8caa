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
 * Package-private methods of the memory package that the modules above it need, and users don't.
 */
public interface Siblings {
  /** The one implementation, which lives in that package. */
  Siblings MEMORY = load();

  /**
   * Returns a contiguous tensor with no memory, for a dry run. Its views work as usual, but
   * touching an element throws {@link IllegalStateException}. The shape may hold more elements or
   * bytes than a long can count: {@code elementCount} and {@code byteSize} then return {@code
   * Long.MAX_VALUE}, the strides wrap around, and {@code isContiguous} may wrongly be true for a
   * view of that size.
   */
  Tensor placeholder(DType dtype, long... shape);

  /** See {@code Tensor.overlaps}. */
  boolean overlap(Tensor one, Tensor other);

  /** See {@code Overlaps.areSame}. */
  boolean areSame(Tensor one, Tensor other);

  /** See {@code Overlaps.among}. */
  Optional<List<Tensor>> overlapAmong(List<Tensor> written, List<Tensor> read);

  /** See {@code Tensor.reinterpreted}. */
  Tensor reinterpret(Tensor words, DType dtype);

  /** See {@code Tensor.asReadOnly}. */
  Tensor asReadOnly(Tensor tensor);

  /** See {@code Storage.takeUsed}. A lease's tensor and its views count apart from the original. */
  boolean takeUsed(Tensor tensor);

  /** See {@code Digests.write}. */
  void writeDigest(Tensor digest, Tensor values);

  /** See {@code RowComparison.run}. */
  void compareRows(Tensor report, long tag, RowRule rule, Tensor rows, long firstBit);

  /** See {@code Workers.completedItems}. */
  long completedItems(Workers workers);

  /** See {@code Workers.forEachInBurst}. */
  void forEachInBurst(Workers workers, long items, Function<Workers.Loop, LongConsumer> perThread);

  /** See {@code CudaDevice.grantAccess}. */
  boolean grantAccess(CudaDevice owner, CudaDevice peer);

  /** See {@code CudaDevice.canAddress}. */
  boolean canAddress(CudaDevice device, Tensor tensor);

  /** See {@code CudaDevice.guardWaits}. */
  WaitGuard guardWaits(CudaDevice device, Runnable check);

  // The methods below serve this module's own subpackages.

  /** Returns {@link Tensor#segment} without marking it as exposed. The caller holds a lease. */
  MemorySegment span(Tensor tensor);

  /** Returns the address at which a GPU finds the first element of a device or pinned tensor. */
  long address(Tensor tensor);

  /** As {@link Workers#forEach}, but the caller starts work at once and idle workers join it. */
  void forEachWithoutQueueing(
      Workers workers, long items, Function<Workers.Loop, LongConsumer> perThread);

  /** Returns a contiguous, nonempty buffer for the device's stream that no pool counts. */
  Tensor.Lease scratch(CudaDevice device, DType dtype, long... shape);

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

  private static Siblings load() {
    try {
      var constructor =
          Class.forName(Tensor.class.getPackageName() + ".SiblingAccess")
              .asSubclass(Siblings.class)
              .getDeclaredConstructor();
      constructor.setAccessible(true);
      return constructor.newInstance();
    } catch (ReflectiveOperationException e) {
      throw new LinkageError("The memory module's classes are of different versions.", e);
    }
  }
}
