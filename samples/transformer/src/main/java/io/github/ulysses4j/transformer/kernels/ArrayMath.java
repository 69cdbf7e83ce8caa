package io.github.ulysses4j.transformer.kernels;

/** Loops over arrays, in forms that the JIT makes fast. */
final class ArrayMath {
  private static final float LOG2_E = 1.442695f;

  /** Adding this rounds to a whole number n, and leaves n + 127 in the low bits. */
  private static final float ROUNDER = 12582912f + 127;

  // ln 2 in two parts, of which the first has so few bits that its product with n is exact.
  private static final float LN2_HIGH = 0x1.63p-1f;
  private static final float LN2_LOW = -2.1219444e-4f;

  /** Exponents are clamped to ±60, so that results and their products avoid slow subnormals. */
  private static final float LARGEST_EXPONENT = 60;

  private ArrayMath() {}

  /**
   * Sets y = exp(sign · x − shift), several times as fast as {@link Math#exp}. The work is split
   * into four loops because the JIT does not vectorise a long loop body.
   */
  static void exp(float[] y, float[] scratch, float[] x, float sign, float shift, int count) {
    for (int i = 0; i < count; i++) {
      y[i] = Math.min(Math.max(sign * x[i] - shift, -LARGEST_EXPONENT), LARGEST_EXPONENT);
    }
    for (int i = 0; i < count; i++) {
      float rounded = y[i] * LOG2_E + ROUNDER;
      float n = rounded - ROUNDER;
      y[i] = y[i] - n * LN2_HIGH - n * LN2_LOW;
      scratch[i] = rounded;
    }
    for (int i = 0; i < count; i++) {
      float r = y[i];
      float tail = ((r * (1 / 720f) + 1 / 120f) * r + 1 / 24f) * r + 1 / 6f;
      y[i] = ((tail * r + 0.5f) * r + 1) * r + 1;
    }
    for (int i = 0; i < count; i++) {
      y[i] *= Float.intBitsToFloat(Float.floatToRawIntBits(scratch[i]) << 23);
    }
  }

  static float max(float[] x, int count) {
    float max = Float.NEGATIVE_INFINITY;
    for (int i = 0; i < count; i++) {
      max = Math.max(max, x[i]);
    }
    return max;
  }

  /** Adds four f32 terms at a time to the f64 sum, which hides the latency of that addition. */
  static double sum(float[] x, int count) {
    double sum = 0;
    int i = 0;
    for (; i + 4 <= count; i += 4) {
      sum += (x[i] + x[i + 1]) + (x[i + 2] + x[i + 3]);
    }
    for (; i < count; i++) {
      sum += x[i];
    }
    return sum;
  }

  /** As {@link #sum}, for {@code x[i] * y[i]} from index {@code from}. */
  static double dot(float[] x, float[] y, int from, int count) {
    double sum = 0;
    int i = from;
    for (; i + 4 <= from + count; i += 4) {
      sum += (x[i] * y[i] + x[i + 1] * y[i + 1]) + (x[i + 2] * y[i + 2] + x[i + 3] * y[i + 3]);
    }
    for (; i < from + count; i++) {
      sum += x[i] * y[i];
    }
    return sum;
  }
}
