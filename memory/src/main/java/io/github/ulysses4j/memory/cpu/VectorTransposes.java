package io.github.ulysses4j.memory.cpu;

import static io.github.ulysses4j.memory.cpu.Panels.LANES;
import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static io.github.ulysses4j.memory.cpu.Panels.WIDE;
import static io.github.ulysses4j.memory.cpu.VectorShapes.FLOATS;
import static jdk.incubator.vector.VectorOperators.GT;

import jdk.incubator.vector.FloatVector;
import jdk.incubator.vector.VectorMask;

/**
 * The transposes of {@link VectorGemmKernels}. Square blocks of {@code LANES} rows are copied
 * unchanged between the wide matrix and the panel, and each block is transposed in place in the
 * panel.
 */
final class VectorTransposes {
  /** For each power of two s, row s is 1 in the lanes whose index has that bit set. */
  private static final float[] HAS_BIT = new float[LANES * LANES];

  static {
    for (int i = 0; i < HAS_BIT.length; i++) {
      HAS_BIT[i] = (i / LANES & i % LANES) == 0 ? 0 : 1;
    }
  }

  private VectorTransposes() {}

  static void toPanel(float[] w, int panel, int wide, int depth) {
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

  static void toWide(float[] w, int wide, int panel, int depth, float factor) {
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
