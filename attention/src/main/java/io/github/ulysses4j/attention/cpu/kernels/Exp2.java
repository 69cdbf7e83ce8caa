package io.github.ulysses4j.attention.cpu.kernels;

/**
 * Computes 2^x for x ≤ 0 with a polynomial, and tanh from that. The Vector API's own EXP rounds
 * differently before and after the JIT compiles it, and is several times slower on results that
 * underflow. A cheaper exponential does not speed up attention on AVX2.
 *
 * <p>x splits into an integer n and a fraction f in [−½, ½]. Adding {@link #ROUNDER} rounds x, and
 * leaves n + 127 in the sum's low bits, which a shift turns into the float 2^n.
 */
public final class Exp2 {
  public static final float LOG2_E = 1.442695f;
  static final float ROUNDER = 12582912f + 127;
  static final int MANTISSA_BITS = 23;

  /** Results below 2^-100 become 0. That handles x = −∞, and avoids slow subnormal numbers. */
  static final float CUTOFF = ROUNDER - 100;

  // 2^f = 1 + C1 f + ... + C5 f^5, with a relative error of 2e-7.
  static final float C1 = 0.693147f;
  static final float C2 = 0.24022242f;
  static final float C3 = 0.055507336f;
  static final float C4 = 0.009671518f;
  static final float C5 = 0.0013264735f;

  // The Taylor coefficients ln(2)^k / k!. They keep 2^f - 1 accurate near f = 0, as tanh needs.
  static final float T1 = 0.6931472f;
  static final float T2 = 0.2402265f;
  static final float T3 = 0.05550411f;
  static final float T4 = 0.009618129f;
  static final float T5 = 0.0013333558f;
  static final float T6 = 1.540353e-4f;
  static final float T7 = 1.5252734e-5f;

  private Exp2() {}

  /** Returns 2^(x * factor). */
  public static float of(float x, float factor) {
    float rounded = Math.fma(x, factor, ROUNDER);
    float f = Math.fma(x, factor, ROUNDER - rounded);
    float p = Math.fma(Math.fma(Math.fma(Math.fma(f, C5, C4), f, C3), f, C2), f, C1);
    return rounded < CUTOFF ? 0 : Math.fma(p, f, 1) * power(rounded);
  }

  /** Returns tanh(x), as -m / (m + 2) with m = exp(-2|x|) - 1. */
  static float tanh(float x) {
    float rounded = Math.fma(Math.abs(x), -2 * LOG2_E, ROUNDER);
    float f = Math.fma(Math.abs(x), -2 * LOG2_E, ROUNDER - rounded);
    float p = Math.fma(Math.fma(Math.fma(f, T7, T6), f, T5), f, T4);
    p = Math.fma(Math.fma(Math.fma(p, f, T3), f, T2), f, T1) * f;
    float m = rounded < CUTOFF ? -1 : Math.fma(p, power(rounded), power(rounded) - 1);
    float negative = m / (m + 2);
    return x > 0 ? -negative : negative;
  }

  private static float power(float rounded) {
    return Float.intBitsToFloat(Float.floatToRawIntBits(rounded) << MANTISSA_BITS);
  }
}
