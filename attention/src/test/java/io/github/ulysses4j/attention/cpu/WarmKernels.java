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
import io.github.ulysses4j.memory.Tensor;

/**
 * In a new JVM, small calls run the scalar kernels. This switches all calls to the vector kernels.
 */
public final class WarmKernels {
  private static final AttentionOptions EVERY_KERNEL =
      AttentionOptions.causal()
          .withSoftcap(1)
          .withAlibi(1)
          .withDropout(0.5, 0)
          .withBias(Tensor.wrap(new float[1], 1, 1, 1, 1));

  private WarmKernels() {}

  /** Warms the vector kernels up, and fails unless even the smallest call now uses them. */
  public static void require() {
    prepare(1 << 20); // long enough to run PassWarmup too
    assertThat(inUse()).as("vector kernels in use").isTrue();
  }

  static void prepare(long tokens) {
    LocalAttention.on(Device.cpu())
        .prepare(AttentionShape.of(F32, 1, 1, 64), TokenLayout.contiguous(tokens, 1), EVERY_KERNEL);
  }

  static boolean inUse() {
    return !(PanelKernelSelector.kernelsFor(0, EVERY_KERNEL, Device.cpu().workers())
        instanceof ScalarKernels);
  }
}
