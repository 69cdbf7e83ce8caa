package io.github.ulysses4j.memory;

import io.github.ulysses4j.memory.internal.Siblings;
import java.util.function.Function;
import java.util.function.LongConsumer;

/** Hands package-private methods to the modules above this one. */
final class SiblingAccess implements Siblings {
  @Override
  public boolean overlap(Tensor one, Tensor other) {
    return one.overlaps(other);
  }

  @Override
  public boolean startTogether(Tensor one, Tensor other) {
    return one.startsAtSamePlace(other);
  }

  @Override
  public long completedItems(Workers workers) {
    return workers.completedItems();
  }

  @Override
  public void forEachInBurst(
      Workers workers, long items, Function<Workers.Loop, LongConsumer> perThread) {
    workers.forEachInBurst(items, perThread);
  }

  @Override
  public boolean grantAccess(CudaDevice owner, CudaDevice peer) {
    return owner.grantAccess(peer);
  }

  @Override
  public boolean canAddress(CudaDevice device, Tensor tensor) {
    return device.canAddress(tensor);
  }

  @Override
  public WaitGuard guardWaits(CudaDevice device, Runnable check) {
    return device.guardWaits(check);
  }
}
