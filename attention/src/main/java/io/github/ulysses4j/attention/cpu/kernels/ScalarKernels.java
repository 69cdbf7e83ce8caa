package io.github.ulysses4j.attention.cpu.kernels;

import static io.github.ulysses4j.memory.cpu.Panels.LANES;
import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static io.github.ulysses4j.memory.cpu.Panels.WIDE;

import io.github.ulysses4j.attention.internal.Dropout;
import io.github.ulysses4j.memory.cpu.FloatCopier;
import io.github.ulysses4j.memory.cpu.ScalarGemmKernels;

/**
 * The kernels as plain loops. They are the reference for {@link VectorKernels}, and run without the
 * Vector API or until there is enough work to pay for its warm-up.
 */
public final class ScalarKernels extends ScalarGemmKernels implements PanelKernels {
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
      float[] w, int scores, int dp, int wide, int rows, int lse, int delta, float scale) {
    for (int row = 0; row < rows; row++) {
      for (int column = 0; column < PANEL; column++) {
        int at = row * PANEL + column;
        float p = Exp2.of(w[scores + at] * scale - w[lse + row], Exp2.LOG2_E);
        w[scores + at] = p;
        w[dp + at] = (w[dp + at] - w[delta + row]) * p;
        w[wide + row * WIDE + column] = w[dp + at];
      }
    }
  }

  @Override
  public void softcap(float[] w, int scores, int derivatives, int rows, float inner, float cap) {
    for (int at = 0; at < rows * PANEL; at++) {
      float tanh = Exp2.tanh(w[scores + at] * inner);
      w[scores + at] = tanh * cap;
      w[derivatives + at] = Math.fma(-tanh, tanh, 1);
    }
  }

  @Override
  public void alibi(float[] w, int scores, int rows, float scale, float slope, float distance) {
    for (int row = 0; row < rows; row++) {
      for (int column = 0; column < PANEL; column++) {
        int at = scores + row * PANEL + column;
        w[at] = Math.fma(Math.abs(distance + column - row), -slope, w[at] * scale);
      }
    }
  }

  @Override
  public void scaleAndAdd(
      float[] w,
      int target,
      int targetStride,
      float scale,
      int source,
      int sourceStride,
      int rows) {
    for (int row = 0; row < rows; row++) {
      for (int column = 0; column < PANEL; column++) {
        int at = target + row * targetStride + column;
        w[at] = Math.fma(w[at], scale, w[source + row * sourceStride + column]);
      }
    }
  }

  @Override
  public void transpose(float[] w, int panel, int wide, int rows, boolean add, float scale) {
    for (int row = 0; row < Math.ceilDiv(rows, 4) * 4; row++) {
      for (int column = 0; column < PANEL; column++) {
        int at = panel + row * PANEL + column;
        float element = w[wide + column * WIDE + row];
        w[at] = add ? Math.fma(w[at], scale, element) : element;
      }
    }
  }

  @Override
  public void scaleAndAddPairs(float[] w, int scores, float scale, int words, int rows) {
    for (int row = 0; row < Math.ceilDiv(rows, 2) * 2; row++) {
      for (int column = 0; column < PANEL; column++) {
        int pair = Float.floatToRawIntBits(w[words + row / 2 * PANEL + column]);
        int at = scores + row * PANEL + column;
        w[at] =
            Math.fma(w[at], scale, FloatCopier.fromBf16((short) (pair >> (row % 2 * Short.SIZE))));
      }
    }
  }

  @Override
  public void hideByFlags(float[] w, int scores, int words, int rows) {
    for (int row = 0; row < Math.ceilDiv(rows, 4) * 4; row++) {
      for (int column = 0; column < PANEL; column++) {
        int flags = Float.floatToRawIntBits(w[words + row / 4 * PANEL + column]);
        boolean shown = (byte) (flags >> (row % 4 * Byte.SIZE)) != 0;
        w[scores + row * PANEL + column] += shown ? 0 : Float.NEGATIVE_INFINITY;
      }
    }
  }

  @Override
  public void dropoutFactors(
      float[] w, int into, int rows, int[] words, int column, int row, int threshold, float kept) {
    for (int i = 0; i < rows; i++) {
      for (int j = 0; j < PANEL; j++) {
        int random =
            Dropout.random(
                words[column + j],
                words[column + j + HIGH_HALVES],
                words[row + i],
                words[row + i + HIGH_HALVES]);
        w[into + i * PANEL + j] = random < threshold ? 0 : kept;
      }
    }
  }

  @Override
  public void scale(float[] w, int target, int factors, int rows) {
    for (int at = 0; at < rows * PANEL; at++) {
      w[target + at] *= w[factors + at];
    }
  }

  @Override
  public void addScaled(float[] w, int target, int source, int rows, int columns, float factor) {
    for (int row = 0; row < rows; row++) {
      for (int at = row * WIDE; at < row * WIDE + Math.ceilDiv(columns, LANES) * LANES; at++) {
        w[target + at] += w[source + at] * factor;
      }
    }
  }

  @Override
  public void divide(float[] w, int row, int columns, float divisor) {
    for (int at = row; at < row + Math.ceilDiv(columns, LANES) * LANES; at++) {
      w[at] /= divisor;
    }
  }
}
