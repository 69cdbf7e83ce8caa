package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.Device;

@NeedsGpu
class CudaMaskTest extends GpuMaskContract {
  @Override
  protected LocalAttention attentionOn(Device device) {
    return LocalAttention.on(device);
  }
}
