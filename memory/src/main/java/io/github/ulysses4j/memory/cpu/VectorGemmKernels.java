package io.github.ulysses4j.memory.cpu;

import static io.github.ulysses4j.memory.cpu.Panels.GROUP;
import static io.github.ulysses4j.memory.cpu.Panels.LANES;
import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static io.github.ulysses4j.memory.cpu.Panels.WIDE;
import static io.github.ulysses4j.memory.cpu.VectorShapes.FLOATS;
import static jdk.incubator.vector.VectorOperators.GT;

import jdk.incubator.vector.FloatVector;
import jdk.incubator.vector.VectorMask;

/**
 * The micro-kernels on the Vector API, where most of the CPU's time goes. The two differ mainly in
 * the strides of A, and are written out twice because the JIT needs those strides as constants.
 *
 * <p>Each keeps {@code GROUP × 2} accumulators in registers. The {@code break}s between pairs of
 * rows are never taken. They stop the JIT from hoisting all the broadcasts to the top of the loop,
 * where they spill the accumulators and halve the speed on AVX2. With 32 registers nothing spills,
 * so the {@code break}s are left out: their conditions would cost 3%.
 */
public class VectorGemmKernels implements GemmKernels {
  /**
   * Whether a group has 6 rows rather than 8. Alone and in cache, these products reach 93% of the
   * FMA peak, and unrolling their loops gains nothing on AVX2. Looping over more than {@code GROUP}
   * rows inside a product gains 3 to 6% at head dim 64 and under 2% at 128, but needs two more
   * copies of the product.
   */
  private static final boolean FEW_REGISTERS = GROUP < 8;

  /** Not final, so that the JIT cannot tell that no index equals it. */
  private static int unreachedIndex = -1;

  /** For each power of two s, row s is 1 in the lanes whose index has that bit set. */
  protected static final float[] HAS_BIT = new float[LANES * LANES];

  static {
    for (int i = 0; i < HAS_BIT.length; i++) {
      HAS_BIT[i] = (i / LANES & i % LANES) == 0 ? 0 : 1;
    }
  }

  public VectorGemmKernels() {}

  @Override
  public final void multiply(float[] w, int c, int cStride, int a, int b, int depth, boolean add) {
    FloatVector zero = FloatVector.zero(FLOATS);
    FloatVector c00 = zero;
    FloatVector c01 = zero;
    FloatVector c10 = zero;
    FloatVector c11 = zero;
    FloatVector c20 = zero;
    FloatVector c21 = zero;
    FloatVector c30 = zero;
    FloatVector c31 = zero;
    FloatVector c40 = zero;
    FloatVector c41 = zero;
    FloatVector c50 = zero;
    FloatVector c51 = zero;
    FloatVector c60 = zero;
    FloatVector c61 = zero;
    FloatVector c70 = zero;
    FloatVector c71 = zero;
    int never = unreachedIndex;
    for (int k = 0; k < depth; k++) {
      FloatVector b0 = FloatVector.fromArray(FLOATS, w, b + k * PANEL);
      FloatVector b1 = FloatVector.fromArray(FLOATS, w, b + k * PANEL + LANES);
      FloatVector x = FloatVector.broadcast(FLOATS, w[a + k]);
      c00 = x.fma(b0, c00);
      c01 = x.fma(b1, c01);
      x = FloatVector.broadcast(FLOATS, w[a + k + WIDE]);
      c10 = x.fma(b0, c10);
      c11 = x.fma(b1, c11);
      if (FEW_REGISTERS && k == never) {
        break;
      }
      x = FloatVector.broadcast(FLOATS, w[a + k + 2 * WIDE]);
      c20 = x.fma(b0, c20);
      c21 = x.fma(b1, c21);
      x = FloatVector.broadcast(FLOATS, w[a + k + 3 * WIDE]);
      c30 = x.fma(b0, c30);
      c31 = x.fma(b1, c31);
      if (FEW_REGISTERS && k == never - 1) {
        break;
      }
      x = FloatVector.broadcast(FLOATS, w[a + k + 4 * WIDE]);
      c40 = x.fma(b0, c40);
      c41 = x.fma(b1, c41);
      x = FloatVector.broadcast(FLOATS, w[a + k + 5 * WIDE]);
      c50 = x.fma(b0, c50);
      c51 = x.fma(b1, c51);
      if (GROUP == 8) {
        x = FloatVector.broadcast(FLOATS, w[a + k + 6 * WIDE]);
        c60 = x.fma(b0, c60);
        c61 = x.fma(b1, c61);
        x = FloatVector.broadcast(FLOATS, w[a + k + 7 * WIDE]);
        c70 = x.fma(b0, c70);
        c71 = x.fma(b1, c71);
      }
    }
    if (add) {
      c00 = c00.add(FloatVector.fromArray(FLOATS, w, c));
      c01 = c01.add(FloatVector.fromArray(FLOATS, w, c + LANES));
      c10 = c10.add(FloatVector.fromArray(FLOATS, w, c + cStride));
      c11 = c11.add(FloatVector.fromArray(FLOATS, w, c + cStride + LANES));
      c20 = c20.add(FloatVector.fromArray(FLOATS, w, c + 2 * cStride));
      c21 = c21.add(FloatVector.fromArray(FLOATS, w, c + 2 * cStride + LANES));
      c30 = c30.add(FloatVector.fromArray(FLOATS, w, c + 3 * cStride));
      c31 = c31.add(FloatVector.fromArray(FLOATS, w, c + 3 * cStride + LANES));
      c40 = c40.add(FloatVector.fromArray(FLOATS, w, c + 4 * cStride));
      c41 = c41.add(FloatVector.fromArray(FLOATS, w, c + 4 * cStride + LANES));
      c50 = c50.add(FloatVector.fromArray(FLOATS, w, c + 5 * cStride));
      c51 = c51.add(FloatVector.fromArray(FLOATS, w, c + 5 * cStride + LANES));
      if (GROUP == 8) {
        c60 = c60.add(FloatVector.fromArray(FLOATS, w, c + 6 * cStride));
        c61 = c61.add(FloatVector.fromArray(FLOATS, w, c + 6 * cStride + LANES));
        c70 = c70.add(FloatVector.fromArray(FLOATS, w, c + 7 * cStride));
        c71 = c71.add(FloatVector.fromArray(FLOATS, w, c + 7 * cStride + LANES));
      }
    }
    c00.intoArray(w, c);
    c01.intoArray(w, c + LANES);
    c10.intoArray(w, c + cStride);
    c11.intoArray(w, c + cStride + LANES);
    c20.intoArray(w, c + 2 * cStride);
    c21.intoArray(w, c + 2 * cStride + LANES);
    c30.intoArray(w, c + 3 * cStride);
    c31.intoArray(w, c + 3 * cStride + LANES);
    c40.intoArray(w, c + 4 * cStride);
    c41.intoArray(w, c + 4 * cStride + LANES);
    c50.intoArray(w, c + 5 * cStride);
    c51.intoArray(w, c + 5 * cStride + LANES);
    if (GROUP == 8) {
      c60.intoArray(w, c + 6 * cStride);
      c61.intoArray(w, c + 6 * cStride + LANES);
      c70.intoArray(w, c + 7 * cStride);
      c71.intoArray(w, c + 7 * cStride + LANES);
    }
  }

  @Override
  public final void multiplyTransposed(float[] w, int c, int rescale, int a, int b, int depth) {
    FloatVector zero = FloatVector.zero(FLOATS);
    FloatVector c00 = zero;
    FloatVector c01 = zero;
    FloatVector c10 = zero;
    FloatVector c11 = zero;
    FloatVector c20 = zero;
    FloatVector c21 = zero;
    FloatVector c30 = zero;
    FloatVector c31 = zero;
    FloatVector c40 = zero;
    FloatVector c41 = zero;
    FloatVector c50 = zero;
    FloatVector c51 = zero;
    FloatVector c60 = zero;
    FloatVector c61 = zero;
    FloatVector c70 = zero;
    FloatVector c71 = zero;
    int never = unreachedIndex;
    for (int k = 0; k < depth; k++) {
      FloatVector b0 = FloatVector.fromArray(FLOATS, w, b + k * PANEL);
      FloatVector b1 = FloatVector.fromArray(FLOATS, w, b + k * PANEL + LANES);
      FloatVector x = FloatVector.broadcast(FLOATS, w[a + k * WIDE]);
      c00 = x.fma(b0, c00);
      c01 = x.fma(b1, c01);
      x = FloatVector.broadcast(FLOATS, w[a + k * WIDE + 1]);
      c10 = x.fma(b0, c10);
      c11 = x.fma(b1, c11);
      if (FEW_REGISTERS && k == never) {
        break;
      }
      x = FloatVector.broadcast(FLOATS, w[a + k * WIDE + 2]);
      c20 = x.fma(b0, c20);
      c21 = x.fma(b1, c21);
      x = FloatVector.broadcast(FLOATS, w[a + k * WIDE + 3]);
      c30 = x.fma(b0, c30);
      c31 = x.fma(b1, c31);
      if (FEW_REGISTERS && k == never - 1) {
        break;
      }
      x = FloatVector.broadcast(FLOATS, w[a + k * WIDE + 4]);
      c40 = x.fma(b0, c40);
      c41 = x.fma(b1, c41);
      x = FloatVector.broadcast(FLOATS, w[a + k * WIDE + 5]);
      c50 = x.fma(b0, c50);
      c51 = x.fma(b1, c51);
      if (GROUP == 8) {
        x = FloatVector.broadcast(FLOATS, w[a + k * WIDE + 6]);
        c60 = x.fma(b0, c60);
        c61 = x.fma(b1, c61);
        x = FloatVector.broadcast(FLOATS, w[a + k * WIDE + 7]);
        c70 = x.fma(b0, c70);
        c71 = x.fma(b1, c71);
      }
    }
    FloatVector r0 = FloatVector.fromArray(FLOATS, w, rescale);
    FloatVector r1 = FloatVector.fromArray(FLOATS, w, rescale + LANES);
    // A row of a panel is two vectors, so these are consecutive.
    FloatVector.fromArray(FLOATS, w, c).fma(r0, c00).intoArray(w, c);
    FloatVector.fromArray(FLOATS, w, c + LANES).fma(r1, c01).intoArray(w, c + LANES);
    FloatVector.fromArray(FLOATS, w, c + 2 * LANES).fma(r0, c10).intoArray(w, c + 2 * LANES);
    FloatVector.fromArray(FLOATS, w, c + 3 * LANES).fma(r1, c11).intoArray(w, c + 3 * LANES);
    FloatVector.fromArray(FLOATS, w, c + 4 * LANES).fma(r0, c20).intoArray(w, c + 4 * LANES);
    FloatVector.fromArray(FLOATS, w, c + 5 * LANES).fma(r1, c21).intoArray(w, c + 5 * LANES);
    FloatVector.fromArray(FLOATS, w, c + 6 * LANES).fma(r0, c30).intoArray(w, c + 6 * LANES);
    FloatVector.fromArray(FLOATS, w, c + 7 * LANES).fma(r1, c31).intoArray(w, c + 7 * LANES);
    FloatVector.fromArray(FLOATS, w, c + 8 * LANES).fma(r0, c40).intoArray(w, c + 8 * LANES);
    FloatVector.fromArray(FLOATS, w, c + 9 * LANES).fma(r1, c41).intoArray(w, c + 9 * LANES);
    FloatVector.fromArray(FLOATS, w, c + 10 * LANES).fma(r0, c50).intoArray(w, c + 10 * LANES);
    FloatVector.fromArray(FLOATS, w, c + 11 * LANES).fma(r1, c51).intoArray(w, c + 11 * LANES);
    if (GROUP == 8) {
      FloatVector.fromArray(FLOATS, w, c + 12 * LANES).fma(r0, c60).intoArray(w, c + 12 * LANES);
      FloatVector.fromArray(FLOATS, w, c + 13 * LANES).fma(r1, c61).intoArray(w, c + 13 * LANES);
      FloatVector.fromArray(FLOATS, w, c + 14 * LANES).fma(r0, c70).intoArray(w, c + 14 * LANES);
      FloatVector.fromArray(FLOATS, w, c + 15 * LANES).fma(r1, c71).intoArray(w, c + 15 * LANES);
    }
  }

  /**
   * Copies square blocks of {@code LANES} rows unchanged, and then transposes each in place in the
   * panel. {@link #toWide} does the reverse.
   */
  @Override
  public final void toPanel(float[] w, int panel, int wide, int depth) {
    for (int first = 0; first < depth; first += LANES) {
      for (int i = 0; i < LANES; i++) {
        int from = wide + first + i * WIDE;
        int to = panel + (first + i) * PANEL;
        FloatVector.fromArray(FLOATS, w, from).intoArray(w, to);
        FloatVector.fromArray(FLOATS, w, from + LANES * WIDE).intoArray(w, to + LANES);
      }
    }
    transposeBlocks(w, panel, depth);
  }

  @Override
  public final void toWide(float[] w, int wide, int panel, int depth, float factor) {
    transposeBlocks(w, panel, depth);
    for (int first = 0; first < depth; first += LANES) {
      for (int i = 0; i < LANES; i++) {
        int from = panel + (first + i) * PANEL;
        int to = wide + first + i * WIDE;
        FloatVector.fromArray(FLOATS, w, from).mul(factor).intoArray(w, to);
        FloatVector.fromArray(FLOATS, w, from + LANES).mul(factor).intoArray(w, to + LANES * WIDE);
      }
    }
  }

  private static void transposeBlocks(float[] w, int panel, int depth) {
    for (int bit = 1; bit < LANES; bit *= 2) {
      swapBit(w, panel, Math.ceilDiv(depth, LANES) * LANES, bit);
    }
  }

  /**
   * Exchanges one bit of each element's row index with the same bit of its lane index. It uses
   * shifted loads instead of shuffles, whose compiled form varies between JDKs.
   */
  private static void swapBit(float[] w, int panel, int rows, int bit) {
    VectorMask<Float> upper = FloatVector.fromArray(FLOATS, HAS_BIT, bit * LANES).compare(GT, 0f);
    for (int pair = 0; pair < rows / 2; pair++) {
      int a = panel + (pair + (pair & -bit)) * PANEL;
      int b = a + bit * PANEL;
      FloatVector a0 =
          FloatVector.fromArray(FLOATS, w, a)
              .blend(FloatVector.fromArray(FLOATS, w, b - bit), upper);
      FloatVector b0 =
          FloatVector.fromArray(FLOATS, w, a + bit)
              .blend(FloatVector.fromArray(FLOATS, w, b), upper);
      FloatVector a1 =
          FloatVector.fromArray(FLOATS, w, a + LANES)
              .blend(FloatVector.fromArray(FLOATS, w, b + LANES - bit), upper);
      FloatVector b1 =
          FloatVector.fromArray(FLOATS, w, a + LANES + bit)
              .blend(FloatVector.fromArray(FLOATS, w, b + LANES), upper);
      a0.intoArray(w, a);
      a1.intoArray(w, a + LANES);
      b0.intoArray(w, b);
      b1.intoArray(w, b + LANES);
    }
  }
}
