package io.github.ulysses4j.memory;

import io.github.ulysses4j.bindings.testing.NeedsGpu;
import java.util.concurrent.atomic.AtomicInteger;

/** Runs the contract on the first four GPUs in turn. */
@NeedsGpu(cublas = true)
class CudaDeviceTest extends DeviceContract {
  private static final AtomicInteger TURN = new AtomicInteger();

  @Override
  protected Device openDevice() {
    return CudaDevice.open(TURN.getAndIncrement() % Math.min(4, CudaDevice.count()));
  }
}
