package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.MaskContract;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;

@NeedsGpu
class CudaMaskTest extends MaskContract {
  @Override
  protected Device openDevice() {
    return CudaDevice.open(0);
  }

  @Override
  protected LocalAttention attentionOn(Device device) {
    return LocalAttention.on(device);
  }
}
