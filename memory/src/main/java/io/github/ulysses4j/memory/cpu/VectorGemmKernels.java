package io.github.ulysses4j.memory.cpu;

import static io.github.ulysses4j.memory.cpu.Panels.GROUP;
import static io.github.ulysses4j.memory.cpu.Panels.LANES;
import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static io.github.ulysses4j.memory.cpu.Panels.WIDE;
import static io.github.ulysses4j.memory.cpu.VectorShapes.FLOATS;

import jdk.incubator.vector.FloatVector;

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
  private static final boolean FEW_REGISTERS = GROUP < 8;

  /** Not final, so that the JIT cannot tell that no index equals it. */
  private static int unreachedIndex = -1;

  /** Makes the products, which have no state. */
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
    FloatVector.fromArray(FLOATS, w, c).fma(r0, c00).intoArray(w, c);
    FloatVector.fromArray(FLOATS, w, c + LANES).fma(r1, c01).intoArray(w, c + LANES);
    FloatVector.fromArray(FLOATS, w, c + PANEL).fma(r0, c10).intoArray(w, c + PANEL);
    FloatVector.fromArray(FLOATS, w, c + PANEL + LANES)
        .fma(r1, c11)
        .intoArray(w, c + PANEL + LANES);
    FloatVector.fromArray(FLOATS, w, c + 2 * PANEL).fma(r0, c20).intoArray(w, c + 2 * PANEL);
    FloatVector.fromArray(FLOATS, w, c + 2 * PANEL + LANES)
        .fma(r1, c21)
        .intoArray(w, c + 2 * PANEL + LANES);
    FloatVector.fromArray(FLOATS, w, c + 3 * PANEL).fma(r0, c30).intoArray(w, c + 3 * PANEL);
    FloatVector.fromArray(FLOATS, w, c + 3 * PANEL + LANES)
        .fma(r1, c31)
        .intoArray(w, c + 3 * PANEL + LANES);
    FloatVector.fromArray(FLOATS, w, c + 4 * PANEL).fma(r0, c40).intoArray(w, c + 4 * PANEL);
    FloatVector.fromArray(FLOATS, w, c + 4 * PANEL + LANES)
        .fma(r1, c41)
        .intoArray(w, c + 4 * PANEL + LANES);
    FloatVector.fromArray(FLOATS, w, c + 5 * PANEL).fma(r0, c50).intoArray(w, c + 5 * PANEL);
    FloatVector.fromArray(FLOATS, w, c + 5 * PANEL + LANES)
        .fma(r1, c51)
        .intoArray(w, c + 5 * PANEL + LANES);
    if (GROUP == 8) {
      FloatVector.fromArray(FLOATS, w, c + 6 * PANEL).fma(r0, c60).intoArray(w, c + 6 * PANEL);
      FloatVector.fromArray(FLOATS, w, c + 6 * PANEL + LANES)
          .fma(r1, c61)
          .intoArray(w, c + 6 * PANEL + LANES);
      FloatVector.fromArray(FLOATS, w, c + 7 * PANEL).fma(r0, c70).intoArray(w, c + 7 * PANEL);
      FloatVector.fromArray(FLOATS, w, c + 7 * PANEL + LANES)
          .fma(r1, c71)
          .intoArray(w, c + 7 * PANEL + LANES);
    }
  }

  @Override
  public final void toPanel(float[] w, int panel, int wide, int depth) {
    VectorTransposes.toPanel(w, panel, wide, depth);
  }

  @Override
  public final void toWide(float[] w, int wide, int panel, int depth, float factor) {
    VectorTransposes.toWide(w, wide, panel, depth, factor);
  }
}
