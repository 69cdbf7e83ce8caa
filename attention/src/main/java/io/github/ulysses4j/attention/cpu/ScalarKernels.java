package io.github.ulysses4j.attention.cpu;

import static io.github.ulysses4j.attention.cpu.DropoutWords.HIGH;
import static io.github.ulysses4j.attention.cpu.Tiles.GROUP;
import static io.github.ulysses4j.attention.cpu.Tiles.PANEL;
import static io.github.ulysses4j.attention.cpu.Tiles.WIDE;

import io.github.ulysses4j.attention.internal.Dropout;

/** The kernels as plain loops: the reference, and what runs until vectors are worth compiling. */
final class ScalarKernels implements PanelKernels {
  @Override
  public void multiply(float[] w, int c, int cStride, int a, int b, int depth, boolean add) {
    for (int row = 0; row < GROUP; row++) {
      for (int column = 0; column < PANEL; column += 4) {
        int at = c + row * cStride + column;
        fourSums(w, at, add ? at : -1, -1, a + row * WIDE, 1, b + column, depth);
      }
    }
  }

  @Override
  public void multiplyTransposed(float[] w, int c, int rescale, int a, int b, int depth) {
    for (int row = 0; row < GROUP; row++) {
      for (int column = 0; column < PANEL; column += 4) {
        int at = c + row * PANEL + column;
        fourSums(w, at, at, rescale + column, a + row, WIDE, b + column, depth);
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

  @Override
  public void columnMaxima(float[] w, int maxima, int scores, int rows) {
    for (int column = 0; column < PANEL; column++) {
      float max = Float.NEGATIVE_INFINITY;
      for (int row = 0; row < rows; row++) {
        float score = w[scores + row * PANEL + column];
        max = score > max ? score : max;
      }
      w[maxima + column] = max;
    }
  }

  @Override
  public void exponentiate(float[] w, int sums, int scores, int rows, int shifts, float toLog2) {
    for (int column = 0; column < PANEL; column++) {
      float sum = 0;
      for (int row = 0; row < rows; row++) {
        int at = scores + row * PANEL + column;
        w[at] = Exp2.of(w[at] - w[shifts + column], toLog2);
        sum += w[at];
      }
      w[sums + column] = sum;
    }
  }

  @Override
  public void softmaxGradient(
      float[] w, int scores, int dp, int wide, int rows, int lse, int delta, float unit) {
    for (int row = 0; row < rows; row++) {
      for (int column = 0; column < PANEL; column++) {
        int at = row * PANEL + column;
        float p = Exp2.of(w[scores + at] * unit - w[lse + row], Exp2.LOG2_E);
        w[scores + at] = p;
        w[dp + at] = (w[dp + at] - w[delta + row]) * p;
        w[wide + row * WIDE + column] = w[dp + at];
      }
    }
  }

  @Override
  public void softcap(float[] w, int scores, int slopes, int rows, float inner, float cap) {
    for (int at = 0; at < rows * PANEL; at++) {
      float tanh = Exp2.tanh(w[scores + at] * inner);
      w[scores + at] = tanh * cap;
      w[slopes + at] = Math.fma(-tanh, tanh, 1);
    }
  }

  @Override
  public void bias(float[] w, int scores, int rows, float scale, float slope, float distance) {
    for (int row = 0; row < rows; row++) {
      for (int column = 0; column < PANEL; column++) {
        int at = scores + row * PANEL + column;
        w[at] = Math.fma(Math.abs(distance + column - row), -slope, w[at] * scale);
      }
    }
  }

  @Override
  public void dropoutFactors(
      float[] w, int factors, int rows, int[] words, int column, int row, int least, float kept) {
    for (int i = 0; i < rows; i++) {
      for (int j = 0; j < PANEL; j++) {
        int random =
            Dropout.random(
                words[column + j], words[column + j + HIGH], words[row + i], words[row + i + HIGH]);
        w[factors + i * PANEL + j] = random < least ? 0 : kept;
      }
    }
  }

  @Override
  public void scale(float[] w, int target, int factors, int rows) {
    for (int at = 0; at < rows * PANEL; at++) {
      w[target + at] *= w[factors + at];
    }
  }
}
