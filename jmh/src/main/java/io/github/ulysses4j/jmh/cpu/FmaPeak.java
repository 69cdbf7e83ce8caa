package io.github.ulysses4j.jmh.cpu;

import io.github.ulysses4j.jmh.support.WrongResultException;
import io.github.ulysses4j.memory.Device;
import java.util.Arrays;
import jdk.incubator.vector.FloatVector;
import jdk.incubator.vector.VectorSpecies;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;

/** The processor's peak FLOP/s: multiply-adds that touch no memory, on the library's threads. */
@State(Scope.Thread)
public class FmaPeak {
  private static final VectorSpecies<Float> SPECIES = FloatVector.SPECIES_PREFERRED;

  /**
   * Enough to hide a latency of six cycles on two FMA units. With the two operands, they fit in 16
   * vector registers.
   */
  private static final int ACCUMULATORS = 12;

  /** Multiply-adds per accumulator, over all its lanes, so the work is the same at any width. */
  private static final int TERMS = 1 << 19;

  private static final int STEPS = TERMS / SPECIES.length();
  private static final int SIZE = ACCUMULATORS * SPECIES.length();

  public static final double FLOPS_PER_ITEM = 2.0 * ACCUMULATORS * TERMS;

  /** The work items that the threads share. Raise it on a machine with very many threads. */
  @Param("1024")
  public int items;

  float[][] sums;

  @Setup
  public void setUp() {
    // Short calls on one thread get the loop compiled before the workers can starve the compiler.
    float[] scratch = new float[SIZE];
    for (int call = 0; call < 20_000; call++) {
      accumulate(scratch, 8);
    }
    sums = new float[items][SIZE];
    Arrays.stream(sums).forEach(row -> Arrays.fill(row, Float.NaN));
  }

  void run() {
    Device.cpu().workers().forEach(items, _ -> item -> runItem(sums[(int) item]));
  }

  private static void runItem(float[] sums) {
    for (int i = 0; i < SIZE; i++) {
      sums[i] = i;
    }
    accumulate(sums, STEPS);
  }

  /** The accumulators are loaded from memory, so that the compiler cannot merge them into one. */
  private static void accumulate(float[] sums, int steps) {
    int n = SPECIES.length();
    FloatVector x = FloatVector.broadcast(SPECIES, 0.5f);
    FloatVector y = FloatVector.broadcast(SPECIES, 6f);
    FloatVector a = FloatVector.fromArray(SPECIES, sums, 0);
    FloatVector b = FloatVector.fromArray(SPECIES, sums, n);
    FloatVector c = FloatVector.fromArray(SPECIES, sums, 2 * n);
    FloatVector d = FloatVector.fromArray(SPECIES, sums, 3 * n);
    FloatVector e = FloatVector.fromArray(SPECIES, sums, 4 * n);
    FloatVector f = FloatVector.fromArray(SPECIES, sums, 5 * n);
    FloatVector g = FloatVector.fromArray(SPECIES, sums, 6 * n);
    FloatVector h = FloatVector.fromArray(SPECIES, sums, 7 * n);
    FloatVector i = FloatVector.fromArray(SPECIES, sums, 8 * n);
    FloatVector j = FloatVector.fromArray(SPECIES, sums, 9 * n);
    FloatVector k = FloatVector.fromArray(SPECIES, sums, 10 * n);
    FloatVector l = FloatVector.fromArray(SPECIES, sums, 11 * n);
    for (int step = 0; step < steps; step++) {
      a = x.fma(y, a);
      b = x.fma(y, b);
      c = x.fma(y, c);
      d = x.fma(y, d);
      e = x.fma(y, e);
      f = x.fma(y, f);
      g = x.fma(y, g);
      h = x.fma(y, h);
      i = x.fma(y, i);
      j = x.fma(y, j);
      k = x.fma(y, k);
      l = x.fma(y, l);
    }
    a.intoArray(sums, 0);
    b.intoArray(sums, n);
    c.intoArray(sums, 2 * n);
    d.intoArray(sums, 3 * n);
    e.intoArray(sums, 4 * n);
    f.intoArray(sums, 5 * n);
    g.intoArray(sums, 6 * n);
    h.intoArray(sums, 7 * n);
    i.intoArray(sums, 8 * n);
    j.intoArray(sums, 9 * n);
    k.intoArray(sums, 10 * n);
    l.intoArray(sums, 11 * n);
  }

  @TearDown
  public void check() {
    for (float[] row : sums) {
      for (int i = 0; i < SIZE; i++) {
        float expected = i + 3f * STEPS;
        if (row[i] != expected) {
          throw new WrongResultException("Sum " + i, row[i], expected);
        }
      }
    }
  }
}
