package io.github.ulysses4j.attention.cpu.kernels;

import static io.github.ulysses4j.memory.cpu.Panels.LANES;
import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static io.github.ulysses4j.memory.cpu.Panels.WIDE;
import static io.github.ulysses4j.memory.cpu.VectorShapes.FLOATS;
import static io.github.ulysses4j.memory.cpu.VectorShapes.INTS;
import static jdk.incubator.vector.VectorOperators.GT;
import static jdk.incubator.vector.VectorOperators.LSHL;
import static jdk.incubator.vector.VectorOperators.LSHR;
import static jdk.incubator.vector.VectorOperators.LT;
import static jdk.incubator.vector.VectorOperators.NE;
import static jdk.incubator.vector.VectorOperators.XOR;

import io.github.ulysses4j.attention.internal.Dropout;
import io.github.ulysses4j.memory.cpu.VectorGemmKernels;
import jdk.incubator.vector.FloatVector;
import jdk.incubator.vector.IntVector;
import jdk.incubator.vector.Vector;
import jdk.incubator.vector.VectorMask;
import jdk.incubator.vector.VectorShuffle;

/**
 * The kernels on the Vector API. {@link ScalarKernels} gives the same bits, and is easier to read.
 *
 * <p>No method here takes or returns a vector: if the JIT did not inline such a method, it would
 * allocate every vector on the heap. So {@link Exp2}'s polynomial is written out wherever it is
 * used. Casts use {@code reinterpretShape}, because on JDK 24 {@code reinterpretAsInts} also
 * allocates once other code has used other vector shapes.
 */
final class VectorKernels extends VectorGemmKernels implements PanelKernels {
  private static final float[] COLUMNS = new float[PANEL];

  // Each exchanges the lanes whose indices differ in one bit.
  private static final VectorShuffle<Float> FLIP_1 = VectorShuffle.fromOp(FLOATS, lane -> lane ^ 1);
  private static final VectorShuffle<Float> FLIP_2 = VectorShuffle.fromOp(FLOATS, lane -> lane ^ 2);

  static {
    for (int column = 0; column < PANEL; column++) {
      COLUMNS[column] = column;
    }
  }

  @Override
  public void columnMaxima(float[] w, int maxima, int scores, int rows) {
    // Compare and blend, because max() also orders NaN and signed zeros, at several times the cost.
    // Four independent maxima, two for each half of the rows, hide the instructions' latency.
    FloatVector top0 = FloatVector.broadcast(FLOATS, Float.NEGATIVE_INFINITY);
    FloatVector top1 = top0;
    FloatVector low0 = top0;
    FloatVector low1 = top0;
    int lower = scores + rows / 2 * PANEL;
    for (int row = 0; row < (rows + 1) / 2; row++) {
      FloatVector x = FloatVector.fromArray(FLOATS, w, scores + row * PANEL);
      top0 = top0.blend(x, x.compare(GT, top0));
      x = FloatVector.fromArray(FLOATS, w, scores + row * PANEL + LANES);
      top1 = top1.blend(x, x.compare(GT, top1));
      x = FloatVector.fromArray(FLOATS, w, lower + row * PANEL);
      low0 = low0.blend(x, x.compare(GT, low0));
      x = FloatVector.fromArray(FLOATS, w, lower + row * PANEL + LANES);
      low1 = low1.blend(x, x.compare(GT, low1));
    }
    top0.blend(low0, low0.compare(GT, top0)).intoArray(w, maxima);
    top1.blend(low1, low1.compare(GT, top1)).intoArray(w, maxima + LANES);
  }

  @Override
  public void exponentiate(float[] w, int sums, int scores, int rows, int shifts, float toLog2) {
    exponentiateHalf(w, sums, scores, rows, shifts, toLog2);
    exponentiateHalf(w, sums + LANES, scores + LANES, rows, shifts + LANES, toLog2);
  }

  private static void exponentiateHalf(
      float[] w, int sums, int scores, int rows, int shifts, float toLog2) {
    FloatVector rounder = FloatVector.broadcast(FLOATS, Exp2.ROUNDER);
    FloatVector factor = FloatVector.broadcast(FLOATS, toLog2);
    FloatVector shift = FloatVector.fromArray(FLOATS, w, shifts);
    FloatVector sum = FloatVector.zero(FLOATS);
    for (int row = 0; row < rows; row++) {
      FloatVector x = FloatVector.fromArray(FLOATS, w, scores + row * PANEL).sub(shift);
      FloatVector rounded = x.fma(factor, rounder);
      FloatVector f = x.fma(factor, rounder.sub(rounded));
      FloatVector p = f.fma(Exp2.C5, Exp2.C4);
      p = p.fma(f, FloatVector.broadcast(FLOATS, Exp2.C3));
      p = p.fma(f, FloatVector.broadcast(FLOATS, Exp2.C2));
      p = p.fma(f, FloatVector.broadcast(FLOATS, Exp2.C1));
      p = p.fma(f, FloatVector.broadcast(FLOATS, 1));
      IntVector bits = (IntVector) rounded.reinterpretShape(INTS, 0);
      Vector<Float> power = bits.lanewise(LSHL, Exp2.MANTISSA_BITS).reinterpretShape(FLOATS, 0);
      p = p.mul(power).blend(0f, rounded.compare(LT, Exp2.CUTOFF));
      p.intoArray(w, scores + row * PANEL);
      sum = sum.add(p);
    }
    sum.intoArray(w, sums);
  }

  @Override
  public void softmaxGradient(
      float[] w, int scores, int dp, int wide, int rows, int lse, int delta, float scale) {
    softmaxGradientHalf(w, scores, dp, wide, rows, lse, delta, scale);
    softmaxGradientHalf(w, scores + LANES, dp + LANES, wide + LANES, rows, lse, delta, scale);
  }

  private static void softmaxGradientHalf(
      float[] w, int scores, int dp, int wide, int rows, int lse, int delta, float scale) {
    FloatVector rounder = FloatVector.broadcast(FLOATS, Exp2.ROUNDER);
    FloatVector factor = FloatVector.broadcast(FLOATS, Exp2.LOG2_E);
    for (int row = 0; row < rows; row++) {
      // Not an FMA: the forward pass rounded max * scale, and rounding alike here keeps x ≤ 0.
      FloatVector x =
          FloatVector.fromArray(FLOATS, w, scores + row * PANEL).mul(scale).sub(w[lse + row]);
      FloatVector centred = FloatVector.fromArray(FLOATS, w, dp + row * PANEL).sub(w[delta + row]);
      FloatVector rounded = x.fma(factor, rounder);
      FloatVector f = x.fma(factor, rounder.sub(rounded));
      FloatVector p = f.fma(Exp2.C5, Exp2.C4);
      p = p.fma(f, FloatVector.broadcast(FLOATS, Exp2.C3));
      p = p.fma(f, FloatVector.broadcast(FLOATS, Exp2.C2));
      p = p.fma(f, FloatVector.broadcast(FLOATS, Exp2.C1));
      p = p.fma(f, FloatVector.broadcast(FLOATS, 1));
      IntVector bits = (IntVector) rounded.reinterpretShape(INTS, 0);
      Vector<Float> power = bits.lanewise(LSHL, Exp2.MANTISSA_BITS).reinterpretShape(FLOATS, 0);
      p = p.mul(power).blend(0f, rounded.compare(LT, Exp2.CUTOFF));
      FloatVector ds = centred.mul(p);
      p.intoArray(w, scores + row * PANEL);
      ds.intoArray(w, dp + row * PANEL);
      ds.intoArray(w, wide + row * WIDE);
    }
  }

  @Override
  public void softcap(float[] w, int scores, int derivatives, int rows, float inner, float cap) {
    FloatVector rounder = FloatVector.broadcast(FLOATS, Exp2.ROUNDER);
    FloatVector factor = FloatVector.broadcast(FLOATS, -2 * Exp2.LOG2_E);
    FloatVector one = FloatVector.broadcast(FLOATS, 1);
    for (int at = 0; at < rows * PANEL; at += LANES) {
      FloatVector x = FloatVector.fromArray(FLOATS, w, scores + at).mul(inner);
      FloatVector rounded = x.abs().fma(factor, rounder);
      FloatVector f = x.abs().fma(factor, rounder.sub(rounded));
      FloatVector p = f.fma(Exp2.T7, Exp2.T6);
      p = p.fma(f, FloatVector.broadcast(FLOATS, Exp2.T5));
      p = p.fma(f, FloatVector.broadcast(FLOATS, Exp2.T4));
      p = p.fma(f, FloatVector.broadcast(FLOATS, Exp2.T3));
      p = p.fma(f, FloatVector.broadcast(FLOATS, Exp2.T2));
      p = p.fma(f, FloatVector.broadcast(FLOATS, Exp2.T1)).mul(f);
      IntVector bits = (IntVector) rounded.reinterpretShape(INTS, 0);
      FloatVector power =
          (FloatVector) bits.lanewise(LSHL, Exp2.MANTISSA_BITS).reinterpretShape(FLOATS, 0);
      FloatVector m = p.fma(power, power.sub(one)).blend(-1f, rounded.compare(LT, Exp2.CUTOFF));
      FloatVector negative = m.div(m.add(2f));
      FloatVector tanh = negative.blend(negative.neg(), x.compare(GT, 0f));
      tanh.mul(cap).intoArray(w, scores + at);
      tanh.neg().fma(tanh, one).intoArray(w, derivatives + at);
    }
  }

  @Override
  public void alibi(float[] w, int scores, int rows, float scale, float slope, float distance) {
    FloatVector factor = FloatVector.broadcast(FLOATS, -slope);
    FloatVector distance0 = FloatVector.fromArray(FLOATS, COLUMNS, 0).add(distance);
    FloatVector distance1 = FloatVector.fromArray(FLOATS, COLUMNS, LANES).add(distance);
    for (int row = 0; row < rows; row++) {
      int at = scores + row * PANEL;
      FloatVector scaled0 = FloatVector.fromArray(FLOATS, w, at).mul(scale);
      FloatVector scaled1 = FloatVector.fromArray(FLOATS, w, at + LANES).mul(scale);
      distance0.sub((float) row).abs().fma(factor, scaled0).intoArray(w, at);
      distance1.sub((float) row).abs().fma(factor, scaled1).intoArray(w, at + LANES);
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
    FloatVector factor = FloatVector.broadcast(FLOATS, scale);
    for (int row = 0; row < rows; row++) {
      int to = target + row * targetStride;
      int from = source + row * sourceStride;
      FloatVector.fromArray(FLOATS, w, to)
          .fma(factor, FloatVector.fromArray(FLOATS, w, from))
          .intoArray(w, to);
      FloatVector.fromArray(FLOATS, w, to + LANES)
          .fma(factor, FloatVector.fromArray(FLOATS, w, from + LANES))
          .intoArray(w, to + LANES);
    }
  }

  @Override
  public void transpose(float[] w, int panel, int wide, int rows, boolean add, float scale) {
    if (LANES < 4) {
      new ScalarKernels().transpose(w, panel, wide, rows, add, scale);
      return;
    }
    transposeHalf(w, panel, wide, rows, add, scale);
    transposeHalf(w, panel + LANES, wide + LANES * WIDE, rows, add, scale);
  }

  /**
   * Takes four rows at a time. Shifted loads put each block of 4 × 4 in its lanes, and two rounds
   * of swaps transpose the blocks. Nothing is stored in between, so this takes a third of the time
   * of {@link #toPanel} and an addition.
   */
  private static void transposeHalf(
      float[] w, int panel, int wide, int rows, boolean add, float scale) {
    FloatVector factor = FloatVector.broadcast(FLOATS, scale);
    FloatVector lanes = FloatVector.fromArray(FLOATS, COLUMNS, 0);
    VectorMask<Float> bit1 = FloatVector.fromArray(FLOATS, HAS_BIT, LANES).compare(GT, 0f);
    VectorMask<Float> bit2 = FloatVector.fromArray(FLOATS, HAS_BIT, 2 * LANES).compare(GT, 0f);
    for (int row = 0; row < rows; row += 4) {
      int at = wide + row;
      FloatVector x0 = FloatVector.fromArray(FLOATS, w, at);
      FloatVector x1 = FloatVector.fromArray(FLOATS, w, at + WIDE);
      FloatVector x2 = FloatVector.fromArray(FLOATS, w, at + 2 * WIDE);
      FloatVector x3 = FloatVector.fromArray(FLOATS, w, at + 3 * WIDE);
      for (int lane = 4; lane < LANES; lane += 4) {
        VectorMask<Float> later = lanes.compare(GT, lane - 1f);
        int from = at + lane * WIDE - lane;
        x0 = x0.blend(FloatVector.fromArray(FLOATS, w, from), later);
        x1 = x1.blend(FloatVector.fromArray(FLOATS, w, from + WIDE), later);
        x2 = x2.blend(FloatVector.fromArray(FLOATS, w, from + 2 * WIDE), later);
        x3 = x3.blend(FloatVector.fromArray(FLOATS, w, from + 3 * WIDE), later);
      }
      FloatVector moved = x1.blend(x0, bit1).rearrange(FLIP_1);
      x0 = x0.blend(moved, bit1);
      x1 = moved.blend(x1, bit1);
      moved = x3.blend(x2, bit1).rearrange(FLIP_1);
      x2 = x2.blend(moved, bit1);
      x3 = moved.blend(x3, bit1);
      moved = x2.blend(x0, bit2).rearrange(FLIP_2);
      x0 = x0.blend(moved, bit2);
      x2 = moved.blend(x2, bit2);
      moved = x3.blend(x1, bit2).rearrange(FLIP_2);
      x1 = x1.blend(moved, bit2);
      x3 = moved.blend(x3, bit2);
      int to = panel + row * PANEL;
      if (add) {
        x0 = FloatVector.fromArray(FLOATS, w, to).fma(factor, x0);
        x1 = FloatVector.fromArray(FLOATS, w, to + PANEL).fma(factor, x1);
        x2 = FloatVector.fromArray(FLOATS, w, to + 2 * PANEL).fma(factor, x2);
        x3 = FloatVector.fromArray(FLOATS, w, to + 3 * PANEL).fma(factor, x3);
      }
      x0.intoArray(w, to);
      x1.intoArray(w, to + PANEL);
      x2.intoArray(w, to + 2 * PANEL);
      x3.intoArray(w, to + 3 * PANEL);
    }
  }

  @Override
  public void scaleAndAddPairs(float[] w, int scores, float scale, int words, int rows) {
    FloatVector factor = FloatVector.broadcast(FLOATS, scale);
    for (int half = 0; half < PANEL; half += LANES) {
      for (int word = 0; word < (rows + 1) / 2; word++) {
        IntVector pairs =
            (IntVector)
                FloatVector.fromArray(FLOATS, w, words + half + word * PANEL)
                    .reinterpretShape(INTS, 0);
        Vector<Float> low = pairs.lanewise(LSHL, Short.SIZE).reinterpretShape(FLOATS, 0);
        Vector<Float> high = pairs.and(-1 << Short.SIZE).reinterpretShape(FLOATS, 0);
        int to = scores + half + word * 2 * PANEL;
        FloatVector.fromArray(FLOATS, w, to).fma(factor, low).intoArray(w, to);
        FloatVector.fromArray(FLOATS, w, to + PANEL).fma(factor, high).intoArray(w, to + PANEL);
      }
    }
  }

  @Override
  public void hideByFlags(float[] w, int scores, int words, int rows) {
    IntVector hidden = IntVector.broadcast(INTS, Float.floatToRawIntBits(Float.NEGATIVE_INFINITY));
    for (int half = 0; half < PANEL; half += LANES) {
      for (int word = 0; word < (rows + 3) / 4; word++) {
        IntVector flags =
            (IntVector)
                FloatVector.fromArray(FLOATS, w, words + half + word * PANEL)
                    .reinterpretShape(INTS, 0);
        for (int part = 0; part < 4; part++) {
          Vector<Float> terms =
              hidden
                  .blend(0, flags.and(0xff << (part * Byte.SIZE)).compare(NE, 0))
                  .reinterpretShape(FLOATS, 0);
          int to = scores + half + (4 * word + part) * PANEL;
          FloatVector.fromArray(FLOATS, w, to).add(terms).intoArray(w, to);
        }
      }
    }
  }

  @Override
  public void dropoutFactors(
      float[] w, int into, int rows, int[] words, int column, int row, int threshold, float kept) {
    dropoutFactorsHalf(w, into, rows, words, column, row, threshold, kept);
    dropoutFactorsHalf(w, into + LANES, rows, words, column + LANES, row, threshold, kept);
  }

  private static void dropoutFactorsHalf(
      float[] w, int into, int rows, int[] words, int column, int row, int threshold, float kept) {
    IntVector low = IntVector.fromArray(INTS, words, column);
    IntVector high = IntVector.fromArray(INTS, words, column + HIGH_HALVES);
    IntVector keptBits = IntVector.broadcast(INTS, Float.floatToRawIntBits(kept));
    for (int i = 0; i < rows; i++) {
      IntVector x = low.lanewise(XOR, words[row + i]).mul(Dropout.MULTIPLIER_1);
      x = x.lanewise(XOR, x.lanewise(LSHR, Dropout.SHIFT_1));
      x = x.add(high).add(words[row + i + HIGH_HALVES]).mul(Dropout.MULTIPLIER_2);
      x = x.lanewise(XOR, x.lanewise(LSHR, Dropout.SHIFT_2)).mul(Dropout.MULTIPLIER_3);
      IntVector bits =
          keptBits.blend(0, x.lanewise(LSHR, Dropout.DISCARDED_BITS).compare(LT, threshold));
      ((FloatVector) bits.reinterpretShape(FLOATS, 0)).intoArray(w, into + i * PANEL);
    }
  }

  @Override
  public void scale(float[] w, int target, int factors, int rows) {
    for (int at = 0; at < rows * PANEL; at += LANES) {
      FloatVector.fromArray(FLOATS, w, target + at)
          .mul(FloatVector.fromArray(FLOATS, w, factors + at))
          .intoArray(w, target + at);
    }
  }

  @Override
  public void addScaled(float[] w, int target, int source, int rows, int columns, float factor) {
    for (int column = 0; column < columns; column += LANES) {
      for (int row = 0; row < rows; row++) {
        int at = row * WIDE + column;
        FloatVector.fromArray(FLOATS, w, source + at)
            .mul(factor)
            .add(FloatVector.fromArray(FLOATS, w, target + at))
            .intoArray(w, target + at);
      }
    }
  }

  @Override
  public void divide(float[] w, int row, int columns, float divisor) {
    for (int at = row; at < row + columns; at += LANES) {
      FloatVector.fromArray(FLOATS, w, at).div(divisor).intoArray(w, at);
    }
  }
}
