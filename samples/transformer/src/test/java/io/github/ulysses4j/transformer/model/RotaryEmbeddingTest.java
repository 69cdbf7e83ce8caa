package io.github.ulysses4j.transformer.model;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.transformer.kernels.Kernels;
import java.lang.foreign.MemorySegment;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class RotaryEmbeddingTest {
  private static final int[] POSITIONS = {256, 257, 1 << 20, (1 << 20) + 1, (1 << 30) - 1};
  private static final int HALF = 32;

  @ParameterizedTest
  @CsvSource({"F32, 1e-6", "BF16, 4e-3"})
  void anglesStayExactAtLargePositions(DType dtype, double tolerance) {
    check(Device.cpu(), dtype, tolerance);
  }

  @ParameterizedTest
  @CsvSource({"F32, 1e-6", "BF16, 4e-3"})
  @NeedsGpu
  void anglesStayExactOnAGpu(DType dtype, double tolerance) {
    try (var device = CudaDevice.open(0)) {
      check(device, dtype, tolerance);
    }
  }

  /** Rotating (1, 0) gives the cosine and the sine. */
  private static void check(Device device, DType dtype, double tolerance) {
    RotaryEmbedding rotary =
        ModelConfigTest.with("\"head_dim\": 64, \"rope_theta\": 500000").rotary();
    try (var arena = TensorArena.on(device)) {
      Tensor x = arena.allocate(dtype, POSITIONS.length, 2 * HALF).fill(0);
      x.slice(1, 0, HALF).fill(1);
      Tensor positions =
          arena.copyOf(Tensor.wrap(MemorySegment.ofArray(POSITIONS), DType.I32, POSITIONS.length));

      Kernels.on(device).rotate(x, positions, arena.copyOf(rotary.ropeFrequencies()), 1, false);

      float[] found = x.toFloatArray();
      for (int row = 0; row < POSITIONS.length; row++) {
        for (int pair = 0; pair < HALF; pair++) {
          double angle = POSITIONS[row] * Math.pow(500000, -pair / (double) HALF);
          int at = row * 2 * HALF + pair;
          assertThat((double) found[at]).isCloseTo(Math.cos(angle), within(tolerance));
          assertThat((double) found[at + HALF]).isCloseTo(Math.sin(angle), within(tolerance));
        }
      }
    }
  }
}
