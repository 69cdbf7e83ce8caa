package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.testing.NaiveAttention;
import io.github.ulysses4j.memory.Device;

/** Shows that a caller's own attention can meet the contract with only the public API. */
class NaiveAttentionTest extends LocalAttentionContract {
  @Override
  protected Device openDevice() {
    return Device.openCpu();
  }

  @Override
  protected LocalAttention attentionOn(Device device) {
    return new NaiveAttention();
  }

  /** Plain loops have no tiles. */
  @Override
  protected int longestTileEdge() {
    return 16;
  }
}
