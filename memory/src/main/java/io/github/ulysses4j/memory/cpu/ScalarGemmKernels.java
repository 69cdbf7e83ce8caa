package io.github.ulysses4j.memory.cpu;

import static io.github.ulysses4j.memory.cpu.Panels.GROUP;
import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static io.github.ulysses4j.memory.cpu.Panels.WIDE;

/** The micro-kernels as plain loops: the reference and fallback for {@link VectorGemmKernels}. */
public class ScalarGemmKernels implements GemmKernels {
  public ScalarGemmKernels() {}

  @Override
  public final void multiply(float[] w, int c, int cStride, int a, int b, int depth, boolean add) {
    for (int row = 0; row < GROUP; row++) {
      for (int column = 0; column < PANEL; column += 4) {
        int at = c + row * cStride + column;
        fourSums(w, at, add ? at : -1, -1, a + row * WIDE, 1, b + column, depth);
      }
    }
  }

  @Override
  public final void multiplyTransposed(float[] w, int c, int rescale, int a, int b, int depth) {
    for (int row = 0; row < GROUP; row++) {
      for (int column = 0; column < PANEL; column += 4) {
        int at = c + row * PANEL + column;
        fourSums(w, at, at, rescale + column, a + row, WIDE, b + column, depth);
      }
    }
  }

  @Override
  public final void toPanel(float[] w, int panel, int wide, int depth) {
    for (int column = 0; column < PANEL; column++) {
      for (int k = 0; k < depth; k++) {
        w[panel + k * PANEL + column] = w[wide + column * WIDE + k];
      }
    }
  }

  @Override
  public final void toWide(float[] w, int wide, int panel, int depth, float factor) {
    for (int column = 0; column < PANEL; column++) {
      for (int k = 0; k < depth; k++) {
        w[wide + column * WIDE + k] = w[panel + k * PANEL + column] * factor;
      }
    }
  }

  /** Four columns at once, to hide the latency of each sum. An offset of -1 leaves its term out. */
  private static void fourSums(
      float[] w, int c, int old, int rescale, int a, int aStep, int b, int depth) {
    float s0 = 0;
    float s1 = 0;
    float s2 = 0;
    float s3 = 0;
    for (int k = 0; k < depth; k++) {
      float x = w[a + k * aStep];
      s0 = Math.fma(x, w[b + k * PANEL], s0);
      s1 = Math.fma(x, w[b + k * PANEL + 1], s1);
      s2 = Math.fma(x, w[b + k * PANEL + 2], s2);
      s3 = Math.fma(x, w[b + k * PANEL + 3], s3);
    }
    for (int i = 0; i < 4; i++) {
      float sum = i == 0 ? s0 : i == 1 ? s1 : i == 2 ? s2 : s3;
      w[c + i] = old < 0 ? sum : Math.fma(w[old + i], rescale < 0 ? 1 : w[rescale + i], sum);
    }
  }
}
