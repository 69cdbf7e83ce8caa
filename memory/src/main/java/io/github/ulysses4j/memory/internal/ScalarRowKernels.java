package io.github.ulysses4j.memory.internal;

import static io.github.ulysses4j.memory.internal.Panels.LANES;
import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;

import java.util.Arrays;

/** The readable twin of {@link VectorRowKernels}. */
final class ScalarRowKernels implements RowKernels {
  static final RowKernels INSTANCE = new ScalarRowKernels();

  private ScalarRowKernels() {}

  @Override
  public void partialDots(float[] w, int partials, int x, Rows rows) {
    int parts = rows.format().parts;
    Arrays.fill(w, partials, partials + 4 * rows.pitch() * LANES, 0);
    for (int row = 0; row < 4 * rows.pitch(); row++) {
      Run run = runOf(rows, row);
      long offset = run.offsetOf(row % rows.pitch());
      for (int i = 0; i < rows.vectors() * LANES; i++) {
        int word = run.memory().get(JAVA_INT_UNALIGNED, offset + (long) i * Integer.BYTES);
        int to = partials + row * LANES + i % LANES;
        for (int part = 0; part < parts; part++) {
          w[to] = Math.fma(rows.format().element(word, part), w[x + place(i, part, parts)], w[to]);
        }
      }
    }
  }

  @Override
  public void sumLanes(float[] w, int sums, int partials, int count) {
    for (int row = 0; row < count; row++) {
      int at = partials + row * LANES;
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
    int parts = rows.format().parts;
    for (int turn = 0; turn < 4 * rows.pitch(); turn++) {
      int row = turn / 4 + turn % 4 * rows.pitch();
      Run run = runOf(rows, row);
      long offset = run.offsetOf(row % rows.pitch());
      for (int i = 0; i < rows.vectors() * LANES; i++) {
        int word = run.memory().get(JAVA_INT_UNALIGNED, offset + (long) i * Integer.BYTES);
        for (int part = 0; part < parts; part++) {
          int to = sum + place(i, part, parts);
          w[to] = Math.fma(rows.format().element(word, part), w[weights + row], w[to]);
        }
      }
    }
  }

  /** Returns where a vector keeps the element that goes with a part of a row's word. */
  static int place(int word, int part, int parts) {
    return (word / LANES * parts + part) * LANES + word % LANES;
  }

  private static Run runOf(Rows rows, int row) {
    int index = row / rows.pitch();
    return index == 0 ? rows.a() : index == 1 ? rows.b() : index == 2 ? rows.c() : rows.d();
  }
}
