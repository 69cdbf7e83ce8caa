package io.github.ulysses4j.attention.cpu;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.MaskContract;
import io.github.ulysses4j.memory.Device;
import org.junit.jupiter.api.BeforeAll;

class CpuMaskTest extends MaskContract {
  @BeforeAll
  static void useVectorKernels() {
    WarmKernels.require();
  }

  @Override
  protected Device openDevice() {
    return Device.openCpu();
  }

  @Override
  protected LocalAttention attentionOn(Device device) {
    return LocalAttention.on(device);
  }
}
