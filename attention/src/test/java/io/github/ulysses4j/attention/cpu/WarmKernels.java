package io.github.ulysses4j.attention.cpu;

import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.cpu.kernels.PanelKernelSelector;
import io.github.ulysses4j.attention.cpu.kernels.ScalarKernels;
import io.github.ulysses4j.memory.Device;

/** Small calls run the scalar kernels. This puts a test JVM on the vector kernels for good. */
public final class WarmKernels {
  private static final AttentionOptions EVERY_KERNEL =
      AttentionOptions.causal().withSoftcap(1).withAlibi(1).withDropout(0.5, 0);

  private WarmKernels() {}

  /** Warms the vector kernels up, and fails unless even the smallest call now uses them. */
  public static void require() {
    prepare();
    assertThat(inUse()).as("vector kernels in use").isTrue();
  }

  static void prepare() {
    LocalAttention.on(Device.cpu())
        .prepare(
            AttentionShape.of(F32, 1, 1, 64), TokenLayout.contiguous(1 << 20, 1), EVERY_KERNEL);
  }

  static boolean inUse() {
    return !(PanelKernelSelector.kernelsFor(0, EVERY_KERNEL, Device.cpu().workers())
        instanceof ScalarKernels);
  }
}
