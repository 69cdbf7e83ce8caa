package io.github.ulysses4j.attention.cpu.decode;

import static io.github.ulysses4j.memory.cpu.GemvBlock.RUNS;

import io.github.ulysses4j.memory.cpu.GemvBlock;
import io.github.ulysses4j.memory.cpu.Workspace;
import java.util.Arrays;

/**
 * Multiplies by a block of int8 rows, whose elements are {@code center + step * code}, without
 * dequantizing them. For each run, the steps are multiplied into the other factor or into the sum,
 * and the centers' term is added afterwards. So the codes are read in place.
 */
final class Int8GemvBlock {
  private final GemvBlock codes;
  private final int floats;
  private final int vectors;
  private final int[] places;

  // Each run's centers and steps, in the order in which GemvBlock.arrange puts a vector.
  private final float[][] centers;
  private final float[][] steps;

  // Vectors are copied here from w, because the JIT vectorizes a loop only if it reads all its
  // arrays at the same index.
  private final float[] scratchA;
  private final float[] scratchB;

  Int8GemvBlock(GemvBlock codes, int dim, Workspace workspace) {
    this.codes = codes;
    floats = codes.floats();
    vectors = workspace.reserve(RUNS * floats);
    places = new int[dim];
    Arrays.setAll(places, codes::placeOf);
    centers = new float[RUNS][floats];
    steps = new float[RUNS][floats];
    scratchA = new float[floats];
    scratchB = new float[floats];
  }

  void loadGrids(int run, Int8Parameters page, long batchRow, int head) {
    page.readGrids(scratchA, scratchB, batchRow, head, places.length);
    float[] runCenters = centers[run];
    float[] runSteps = steps[run];
    for (int d = 0; d < places.length; d++) {
      runCenters[places[d]] = scratchA[d];
      runSteps[places[d]] = scratchB[d];
    }
  }

  /** Does {@link GemvBlock#dots} on the first {@code runs} runs. */
  void dots(float[] w, int into, int runs, int pitch, int x) {
    System.arraycopy(w, x, scratchA, 0, floats);
    for (int run = 0; run < runs; run++) {
      multiply(scratchB, scratchA, steps[run]);
      System.arraycopy(scratchB, 0, w, vectors + run * floats, floats);
    }
    codes.dots(w, into, vectors);
    for (int run = 0; run < runs; run++) {
      multiply(scratchB, scratchA, centers[run]);
      float withCenters = sumOf(scratchB, 0, floats);
      for (int i = into + run * pitch; i < into + (run + 1) * pitch; i++) {
        w[i] += withCenters;
      }
    }
  }

  /** Does {@link GemvBlock#addWeighted} on the first {@code runs} runs. */
  void addWeighted(float[] w, int sum, int weights, int runs, int pitch) {
    Arrays.fill(w, vectors, vectors + RUNS * floats, 0);
    codes.addWeighted(w, vectors, weights);
    System.arraycopy(w, sum, scratchA, 0, floats);
    for (int run = 0; run < runs; run++) {
      System.arraycopy(w, vectors + run * floats, scratchB, 0, floats);
      addDecoded(
          scratchA, centers[run], sumOf(w, weights + run * pitch, pitch), steps[run], scratchB);
    }
    System.arraycopy(scratchA, 0, w, sum, floats);
  }

  private static void multiply(float[] into, float[] a, float[] b) {
    for (int i = 0; i < into.length; i++) {
      into[i] = a[i] * b[i];
    }
  }

  private static void addDecoded(
      float[] sum, float[] centers, float weight, float[] steps, float[] weightedCodes) {
    for (int i = 0; i < sum.length; i++) {
      sum[i] += centers[i] * weight + steps[i] * weightedCodes[i];
    }
  }

  private static float sumOf(float[] values, int from, int count) {
    float sum = 0;
    int i = from;
    for (; i + 3 < from + count; i += 4) {
      sum += (values[i] + values[i + 1]) + (values[i + 2] + values[i + 3]);
    }
    for (; i < from + count; i++) {
      sum += values[i];
    }
    return sum;
  }
}
