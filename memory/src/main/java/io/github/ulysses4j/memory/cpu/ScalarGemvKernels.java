package io.github.ulysses4j.memory.cpu;

import static io.github.ulysses4j.memory.cpu.Panels.LANES;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;

import java.lang.foreign.MemorySegment;

/** The GEMV kernels as plain loops: the reference and fallback for {@link VectorGemvKernels}. */
final class ScalarGemvKernels implements GemvKernels {
  static final GemvKernels INSTANCE = new ScalarGemvKernels();

  private ScalarGemvKernels() {}

  @Override
  public void partialDots(float[] w, int partials, int x, Rows rows) {
    int[] words = new int[rows.vectors() * LANES];
    float[] values = new float[words.length * rows.packing().parts];
    for (int row = 0; row < 4 * rows.pitch(); row++) {
      read(values, words, rows, row);
      int vector = x + row / rows.pitch() * rows.vectorSpacing();
      for (int lane = 0; lane < LANES; lane++) {
        float sum = 0;
        for (int i = lane; i < values.length; i += LANES) {
          sum = Math.fma(values[i], w[vector + i], sum);
        }
        w[partials + row % rows.pitch() * ROW + row / rows.pitch() * LANES + lane] = sum;
      }
    }
  }

  @Override
  public void sumLanes(float[] w, int sums, int partials, int count) {
    for (int row = 0; row < count; row++) {
      int at = partials + row * ROW;
      for (int half = LANES / 2; half > 0; half /= 2) {
        for (int lane = 0; lane < half; lane++) {
          w[at + lane] += w[at + lane + half];
        }
      }
      w[sums + row] = w[at];
    }
  }

  @Override
  public void addWeighted(float[] w, int sum, int weights, Rows rows) {
    int[] words = new int[rows.vectors() * LANES];
    float[] values = new float[words.length * rows.packing().parts];
    if (rows.vectorSpacing() > 0) {
      for (int row = 0; row < 4 * rows.pitch(); row++) {
        read(values, words, rows, row);
        int vector = sum + row / rows.pitch() * rows.vectorSpacing();
        for (int i = 0; i < values.length; i++) {
          w[vector + i] = Math.fma(values[i], w[weights + row], w[vector + i]);
        }
      }
      return;
    }
    float[] ofFour = new float[values.length];
    for (int row = 0; row < rows.pitch(); row++) {
      for (int run = 0; run < 4; run++) {
        read(values, words, rows, run * rows.pitch() + row);
        float weight = w[weights + run * rows.pitch() + row];
        for (int i = 0; i < values.length; i++) {
          ofFour[i] = run == 0 ? values[i] * weight : Math.fma(values[i], weight, ofFour[i]);
        }
      }
      for (int i = 0; i < values.length; i++) {
        w[sum + i] += ofFour[i];
      }
    }
  }

  /** Returns the position in an arranged vector that matches one part of one word of a row. */
  static int place(int word, int part, int parts) {
    return (word / LANES * parts + part) * LANES + word % LANES;
  }

  /** Unpacks a row into the order of an arranged vector. */
  private static void read(float[] values, int[] words, Rows rows, int row) {
    int index = row / rows.pitch();
    Run run = index == 0 ? rows.a() : index == 1 ? rows.b() : index == 2 ? rows.c() : rows.d();
    long offset = run.offsetOf(row % rows.pitch());
    ElementPacking packing = rows.packing();
    if (packing == ElementPacking.WHOLE) {
      MemorySegment.copy(run.memory(), JAVA_FLOAT_UNALIGNED, offset, values, 0, values.length);
      return;
    }
    MemorySegment.copy(run.memory(), JAVA_INT_UNALIGNED, offset, words, 0, words.length);
    for (int part = 0; part < packing.parts; part++) {
      for (int i = 0; i < words.length; i++) {
        values[place(i, part, packing.parts)] = packing.element(words[i], part);
      }
    }
  }
}
