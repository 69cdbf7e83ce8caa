package io.github.ulysses4j.memory;

import io.github.ulysses4j.memory.layout.Geometry;

/**
 * A brief contiguous buffer for one stream. It comes straight from the driver's stream-ordered
 * pool, so that tensors can still be read when their device is closed or at its limit.
 */
final class Scratch implements AutoCloseable {
  final Tensor tensor;
  private final CudaDevice device;
  private final long address;

  /** Allocates a buffer with the type and shape of a tensor that has elements. */
  Scratch(CudaDevice device, Tensor like) {
    this.device = device;
    long bytes = like.byteSize();
    address = device.resources().blocks.allocateScratch(device.stream(), bytes);
    var region = new CudaRegion(device.resources(), CudaRegion.Kind.BORROWED, address, bytes);
    var storage = new Storage(device, region, () -> {});
    tensor = new Tensor(storage, like.dtype(), Geometry.contiguous(like.shape()));
  }

  @Override
  public void close() {
    device.resources().blocks.free(device.stream(), address);
  }
}
