package io.github.ulysses4j.memory.internal;

import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.Workers;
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
