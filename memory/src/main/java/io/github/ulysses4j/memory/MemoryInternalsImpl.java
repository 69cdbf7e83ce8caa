package io.github.ulysses4j.memory;

import io.github.ulysses4j.bindings.cublas.Cublas;
import io.github.ulysses4j.memory.cuda.ElementwiseKernels;
import io.github.ulysses4j.memory.internal.MemoryInternals;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;
import java.util.function.LongConsumer;

/** Implements {@link MemoryInternals} by calling this package's package-private methods. */
final class MemoryInternalsImpl implements MemoryInternals {
  @Override
  public boolean overlap(Tensor one, Tensor other) {
    return Overlaps.between(one, other);
  }

  @Override
  public boolean areSame(Tensor one, Tensor other) {
    return Overlaps.areSame(one, other);
  }

  @Override
  public Optional<List<Tensor>> overlapAmong(List<Tensor> written, List<Tensor> read) {
    return Overlaps.among(written, read);
  }

  @Override
  public Tensor reinterpret(Tensor words, DType dtype) {
    return words.reinterpreted(dtype);
  }

  @Override
  public Tensor asReadOnly(Tensor tensor) {
    return tensor.asReadOnly();
  }

  @Override
  public boolean getAndClearAccessed(Tensor tensor) {
    return tensor.storage().getAndClearAccessed();
  }

  @Override
  public long completedItems(Workers workers) {
    return workers.completedItems();
  }

  @Override
  public void forEachInBurst(
      Workers workers, long items, Function<Workers.Loop, LongConsumer> perThread) {
    workers.run(items, perThread, /* callerWorks= */ true, /* inBurst= */ true);
  }

  @Override
  public boolean grantAccess(CudaDevice owner, CudaDevice peer) {
    return owner.resources.allocator.grantAccess(peer.gpu());
  }

  @Override
  public boolean canAddress(CudaDevice device, Tensor tensor) {
    return device.canAddress(tensor);
  }

  @Override
  public WaitGuard guardWaits(CudaDevice device, Runnable check) {
    List<Runnable> guards = device.resources.guards;
    Runnable entry = () -> check.run(); // a distinct object, in case one check is added twice
    guards.add(entry);
    return () -> guards.remove(entry);
  }

  @Override
  public Tensor placeholder(DType dtype, long... shape) {
    return Tensor.withoutMemory(dtype, shape);
  }

  @Override
  public MemorySegment span(Tensor tensor) {
    return tensor.span();
  }

  @Override
  public long address(Tensor tensor) {
    return tensor.address();
  }

  @Override
  public void forEachWithoutQueueing(
      Workers workers, long items, Function<Workers.Loop, LongConsumer> perThread) {
    workers.run(items, perThread, /* callerWorks= */ true, /* inBurst= */ false);
  }

  @Override
  public Tensor.Lease scratch(CudaDevice device, Tensor like) {
    return device.resources.allocator.scratch(device, like.dtype(), like.shape());
  }

  @Override
  public ElementwiseKernels kernels(CudaDevice device) {
    return device.resources.kernels;
  }

  @Override
  public Cublas cublas(CudaDevice device) {
    return device.resources.cublasFor(device.stream());
  }
}
