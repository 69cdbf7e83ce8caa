package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.testing.NaiveAttention;
import io.github.ulysses4j.memory.Device;

/** The public {@link AttentionCall} says enough for a caller's kernel to apply every mask. */
class NaiveMaskTest extends MaskContract {
  @Override
  protected Device openDevice() {
    return Device.openCpu();
  }

  @Override
  protected LocalAttention attentionOn(Device device) {
    return new NaiveAttention();
  }
}
