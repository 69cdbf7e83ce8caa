package io.github.ulysses4j.memory.cpu;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Matmul;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.Arrays;
import java.util.Random;
import java.util.concurrent.Executors;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class CpuMatmulTest {
  /** Large enough for the vector kernels, and for several tiles and blocks on every axis. */
  @ParameterizedTest
  @ValueSource(ints = {0, 1, 2, 3, 4, 5, 6, 7})
  void everyLayoutIsAccurateAndHasTheSameBitsOnAnyThreads(int transposes) {
    var random = new Random(transposes);
    int m = 1031;
    int k = 517;
    int n = 1043 - 500 * (transposes % 2);
    Tensor a = matrix(random, m, k, (transposes & 1) != 0);
    Tensor b = matrix(random, k, n, (transposes & 2) != 0);
    Tensor before = matrix(random, m, n, (transposes & 4) != 0);

    float[] found = product(before, a, b, 1);

    assertThat(Arrays.mismatch(product(before, a, b, 3), found)).isEqualTo(-1);
    float[] left = a.toFloatArray();
    float[] right = b.toFloatArray();
    float[] old = before.toFloatArray();
    // The step shares no factor with a tile's sides, so it meets every row and every column.
    for (int at = 0; at < found.length; at += 101) {
      double sum = 0;
      for (int i = 0; i < k; i++) {
        sum += (double) left[at / n * k + i] * right[i * n + at % n];
      }
      assertThat((double) found[at]).isCloseTo(0.5 * sum - old[at], within(1e-4));
    }
  }

  /** Covers rows longer than one part of 2,048, and odd widths, which cannot be read in place. */
  @ParameterizedTest
  @CsvSource({"F32, 512, 700", "BF16, 4160, 300", "F16, 77, 257", "F32, 2051, 1"})
  void oneRowTimesALayerIsAccurateAndHasTheSameBitsOnAnyThreads(DType dtype, int k, int n) {
    var random = new Random(k);
    try (var arena = TensorArena.on(Device.cpu())) {
      Tensor x = arena.allocate(dtype, 1, k).copyFrom(matrix(random, 1, k, false));
      Tensor layer = arena.allocate(dtype, n, k).copyFrom(matrix(random, n, k, false));
      Tensor before = matrix(random, 1, n, false);

      float[] found = product(before, x, layer.transpose(0, 1), 1);

      assertThat(product(before, x, layer.transpose(0, 1), 3)).isEqualTo(found);
      float[] inputs = x.toFloatArray();
      float[] weights = layer.toFloatArray();
      for (int output = 0; output < n; output++) {
        double sum = 0;
        for (int i = 0; i < k; i++) {
          sum += (double) inputs[i] * weights[output * k + i];
        }
        assertThat((double) found[output])
            .isCloseTo(0.5 * sum - before.get(0, output), within(1e-4));
      }
    }
  }

  @Test
  void nanStaysInItsOwnRowAndColumn() {
    var random = new Random(0);
    Tensor a = matrix(random, 19, 300, false);
    Tensor b = matrix(random, 300, 37, true);
    a.set(new long[] {18, 0}, Double.NaN);
    b.set(new long[] {0, 36}, Double.NaN);

    float[] found = product(matrix(random, 19, 37, false), a, b, 1);

    for (int at = 0; at < found.length; at++) {
      assertThat(Float.isNaN(found[at])).isEqualTo(at / 37 == 18 || at % 37 == 36);
    }
  }

  private static float[] product(Tensor before, Tensor a, Tensor b, int threads) {
    try (var executor = Executors.newFixedThreadPool(threads);
        var device = Device.openCpu(executor, threads);
        var arena = TensorArena.on(device)) {
      Tensor c =
          before.stride(1) == 1
              ? arena.copyOf(before)
              : arena.copyOf(before.transpose(0, 1)).transpose(0, 1);
      return Matmul.multiply(c, a, b, 0.5f, -1).toFloatArray();
    }
  }

  private static Tensor matrix(Random random, int rows, int columns, boolean byColumns) {
    float[] values = new float[rows * columns];
    for (int i = 0; i < values.length; i++) {
      values[i] = random.nextFloat(-1, 1);
    }
    return byColumns
        ? Tensor.wrap(values, columns, rows).transpose(0, 1)
        : Tensor.wrap(values, rows, columns);
  }
}
