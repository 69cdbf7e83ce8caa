package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.LocalAttentionContract;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;

@NeedsGpu
class CudaAttentionTest extends LocalAttentionContract {
  @Override
  protected Device openDevice() {
    return CudaDevice.open(0);
  }

  @Override
  protected LocalAttention attentionOn(Device device) {
    return LocalAttention.on(device);
  }

  /** The f32 kernels have strips of up to 128 tokens. */
  @Override
  protected int longestTileEdge() {
    return 256;
  }
}
