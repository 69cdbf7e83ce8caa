package io.github.ulysses4j.memory.cpu;

import static io.github.ulysses4j.memory.cpu.Panels.LANES;
import static io.github.ulysses4j.memory.cpu.VectorShapes.FLOATS;
import static io.github.ulysses4j.memory.cpu.VectorShapes.INTS;
import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static jdk.incubator.vector.VectorOperators.ASHR;
import static jdk.incubator.vector.VectorOperators.I2F;
import static jdk.incubator.vector.VectorOperators.LSHL;
import static jdk.incubator.vector.VectorOperators.NE;

import io.github.ulysses4j.memory.cpu.VectorWarmup.Kernel;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import jdk.incubator.vector.FloatVector;
import jdk.incubator.vector.IntVector;
import jdk.incubator.vector.VectorMask;

/**
 * The GEMV kernels on the Vector API. Each packing has its own copy of a loop, since a helper that
 * took or returned a vector might not be inlined, and would then put every vector on the heap.
 */
final class VectorGemvKernels implements GemvKernels {
  static final GemvKernels INSTANCE = new VectorGemvKernels();

  private static final long BYTES = (long) LANES * Integer.BYTES;
  private static final int HIGH = 0xffff0000;
  private static final int[] LANE_NUMBERS = IntStream.range(0, LANES).toArray();

  private static final int EXERCISED_ROWS = 32;
  private static final int EXERCISED_VECTORS = 4;
  private static final Kernel SUM_LANES =
      new Kernel(12 * 256, (w, odd) -> INSTANCE.sumLanes(w, 0, 1024, odd ? 255 : 256));
  private static final List<List<Kernel>> EXERCISES =
      Stream.of(ElementPacking.values()).map(VectorGemvKernels::makeExercises).toList();

  /**
   * The loops' step. It is not final, so that the JIT does not treat them as counted loops. It
   * would then check the bounds before each loop, which for a few vectors takes longer than
   * checking every access.
   */
  private static int one = 1;

  private VectorGemvKernels() {}

  static List<Kernel> exercises(ElementPacking packing) {
    return EXERCISES.get(List.of(ElementPacking.values()).indexOf(packing));
  }

  private static List<Kernel> makeExercises(ElementPacking packing) {
    long stride = EXERCISED_VECTORS * BYTES;
    var zeros =
        new Run(Arena.ofAuto().allocate(EXERCISED_ROWS * stride), 0, stride, EXERCISED_ROWS);
    var shorter = new Run(zeros.memory(), 0, stride, EXERCISED_ROWS / 2);
    var rows = new Rows(packing, EXERCISED_VECTORS, zeros, shorter, zeros, shorter);
    int operations = 4 * EXERCISED_ROWS * EXERCISED_VECTORS * 2 * packing.parts;
    return List.of(
        SUM_LANES,
        new Kernel(operations, (w, _) -> INSTANCE.partialDots(w, 1024, 0, rows)),
        new Kernel(operations, (w, _) -> INSTANCE.addWeighted(w, 0, 1024, rows)));
  }

  @Override
  public void partialDots(float[] w, int partials, int x, Rows rows) {
    switch (rows.packing()) {
      case WHOLE -> dotsOfWhole(w, partials, x, rows);
      case PAIRS -> dotsOfPairs(w, partials, x, rows);
      case QUADS -> dotsOfQuads(w, partials, x, rows);
    }
  }

  @Override
  public void addWeighted(float[] w, int sum, int weights, Rows rows) {
    switch (rows.packing()) {
      case WHOLE -> addWhole(w, sum, weights, rows);
      case PAIRS -> addPairs(w, sum, weights, rows);
      case QUADS -> addQuads(w, sum, weights, rows);
    }
  }

  /**
   * Each round folds two vectors into one. In the result, the lanes whose index has the bit {@code
   * half} set hold the second vector's sums. Loads shifted by {@code half} lanes replace shuffles.
   */
  @Override
  public void sumLanes(float[] w, int sums, int partials, int count) {
    int end = partials + Math.ceilDiv(count, LANES) * LANES * ROW;
    for (int half = LANES / 2; half > 0; half /= 2) {
      VectorMask<Float> second =
          IntVector.fromArray(INTS, LANE_NUMBERS, 0).and(half).compare(NE, 0).cast(FLOATS);
      for (int row = 0; row < half; row++) {
        for (int x = partials + row * ROW; x < end; x += LANES * ROW) {
          int y = x + half * ROW;
          FloatVector own =
              FloatVector.fromArray(FLOATS, w, x)
                  .blend(FloatVector.fromArray(FLOATS, w, y), second);
          FloatVector other =
              FloatVector.fromArray(FLOATS, w, x + half)
                  .blend(FloatVector.fromArray(FLOATS, w, y - half), second);
          own.add(other).intoArray(w, half == 1 ? sums + (x - partials) / ROW : x);
        }
      }
    }
  }

  private static void dotsOfWhole(float[] w, int partials, int x, Rows rows) {
    MemorySegment m0 = rows.a().memory();
    MemorySegment m1 = rows.b().memory();
    MemorySegment m2 = rows.c().memory();
    MemorySegment m3 = rows.d().memory();
    int pitch = rows.pitch();
    int step = one;
    for (int row = 0; row != pitch; row += step) {
      long r0 = rows.a().offsetOf(row);
      long r1 = rows.b().offsetOf(row);
      long r2 = rows.c().offsetOf(row);
      long r3 = rows.d().offsetOf(row);
      FloatVector s0 = FloatVector.zero(FLOATS);
      FloatVector s1 = s0;
      FloatVector s2 = s0;
      FloatVector s3 = s0;
      for (int i = 0; i != rows.vectors(); i += step) {
        FloatVector x0 = FloatVector.fromMemorySegment(FLOATS, m0, r0 + i * BYTES, LITTLE_ENDIAN);
        FloatVector x1 = FloatVector.fromMemorySegment(FLOATS, m1, r1 + i * BYTES, LITTLE_ENDIAN);
        FloatVector x2 = FloatVector.fromMemorySegment(FLOATS, m2, r2 + i * BYTES, LITTLE_ENDIAN);
        FloatVector x3 = FloatVector.fromMemorySegment(FLOATS, m3, r3 + i * BYTES, LITTLE_ENDIAN);
        FloatVector y = FloatVector.fromArray(FLOATS, w, x + i * LANES);
        s0 = x0.fma(y, s0);
        s1 = x1.fma(y, s1);
        s2 = x2.fma(y, s2);
        s3 = x3.fma(y, s3);
      }
      s0.intoArray(w, partials + row * ROW);
      s1.intoArray(w, partials + row * ROW + LANES);
      s2.intoArray(w, partials + row * ROW + 2 * LANES);
      s3.intoArray(w, partials + row * ROW + 3 * LANES);
    }
  }

  private static void dotsOfPairs(float[] w, int partials, int x, Rows rows) {
    MemorySegment m0 = rows.a().memory();
    MemorySegment m1 = rows.b().memory();
    MemorySegment m2 = rows.c().memory();
    MemorySegment m3 = rows.d().memory();
    int pitch = rows.pitch();
    int step = one;
    for (int row = 0; row != pitch; row += step) {
      long r0 = rows.a().offsetOf(row);
      long r1 = rows.b().offsetOf(row);
      long r2 = rows.c().offsetOf(row);
      long r3 = rows.d().offsetOf(row);
      FloatVector s0 = FloatVector.zero(FLOATS);
      FloatVector s1 = s0;
      FloatVector s2 = s0;
      FloatVector s3 = s0;
      for (int i = 0; i != rows.vectors(); i += step) {
        IntVector x0 = IntVector.fromMemorySegment(INTS, m0, r0 + i * BYTES, LITTLE_ENDIAN);
        IntVector x1 = IntVector.fromMemorySegment(INTS, m1, r1 + i * BYTES, LITTLE_ENDIAN);
        IntVector x2 = IntVector.fromMemorySegment(INTS, m2, r2 + i * BYTES, LITTLE_ENDIAN);
        IntVector x3 = IntVector.fromMemorySegment(INTS, m3, r3 + i * BYTES, LITTLE_ENDIAN);
        FloatVector y = FloatVector.fromArray(FLOATS, w, x + 2 * i * LANES);
        s0 = ((FloatVector) x0.lanewise(LSHL, 16).reinterpretShape(FLOATS, 0)).fma(y, s0);
        s1 = ((FloatVector) x1.lanewise(LSHL, 16).reinterpretShape(FLOATS, 0)).fma(y, s1);
        s2 = ((FloatVector) x2.lanewise(LSHL, 16).reinterpretShape(FLOATS, 0)).fma(y, s2);
        s3 = ((FloatVector) x3.lanewise(LSHL, 16).reinterpretShape(FLOATS, 0)).fma(y, s3);
        y = FloatVector.fromArray(FLOATS, w, x + 2 * i * LANES + LANES);
        s0 = ((FloatVector) x0.and(HIGH).reinterpretShape(FLOATS, 0)).fma(y, s0);
        s1 = ((FloatVector) x1.and(HIGH).reinterpretShape(FLOATS, 0)).fma(y, s1);
        s2 = ((FloatVector) x2.and(HIGH).reinterpretShape(FLOATS, 0)).fma(y, s2);
        s3 = ((FloatVector) x3.and(HIGH).reinterpretShape(FLOATS, 0)).fma(y, s3);
      }
      s0.intoArray(w, partials + row * ROW);
      s1.intoArray(w, partials + row * ROW + LANES);
      s2.intoArray(w, partials + row * ROW + 2 * LANES);
      s3.intoArray(w, partials + row * ROW + 3 * LANES);
    }
  }

  private static void dotsOfQuads(float[] w, int partials, int x, Rows rows) {
    MemorySegment m0 = rows.a().memory();
    MemorySegment m1 = rows.b().memory();
    MemorySegment m2 = rows.c().memory();
    MemorySegment m3 = rows.d().memory();
    int pitch = rows.pitch();
    int apart = rows.vectorSpacing();
    int step = one;
    for (int row = 0; row != pitch; row += step) {
      long r0 = rows.a().offsetOf(row);
      long r1 = rows.b().offsetOf(row);
      long r2 = rows.c().offsetOf(row);
      long r3 = rows.d().offsetOf(row);
      FloatVector s0 = FloatVector.zero(FLOATS);
      FloatVector s1 = s0;
      FloatVector s2 = s0;
      FloatVector s3 = s0;
      for (int i = 0; i != rows.vectors(); i += step) {
        IntVector x0 = IntVector.fromMemorySegment(INTS, m0, r0 + i * BYTES, LITTLE_ENDIAN);
        IntVector x1 = IntVector.fromMemorySegment(INTS, m1, r1 + i * BYTES, LITTLE_ENDIAN);
        IntVector x2 = IntVector.fromMemorySegment(INTS, m2, r2 + i * BYTES, LITTLE_ENDIAN);
        IntVector x3 = IntVector.fromMemorySegment(INTS, m3, r3 + i * BYTES, LITTLE_ENDIAN);
        for (int part = 0; part < 4; part++) {
          int shift = 24 - 8 * part;
          int at = x + (4 * i + part) * LANES;
          s0 =
              ((FloatVector)
                      x0.lanewise(LSHL, shift).lanewise(ASHR, 24).convertShape(I2F, FLOATS, 0))
                  .fma(FloatVector.fromArray(FLOATS, w, at), s0);
          s1 =
              ((FloatVector)
                      x1.lanewise(LSHL, shift).lanewise(ASHR, 24).convertShape(I2F, FLOATS, 0))
                  .fma(FloatVector.fromArray(FLOATS, w, at + apart), s1);
          s2 =
              ((FloatVector)
                      x2.lanewise(LSHL, shift).lanewise(ASHR, 24).convertShape(I2F, FLOATS, 0))
                  .fma(FloatVector.fromArray(FLOATS, w, at + 2 * apart), s2);
          s3 =
              ((FloatVector)
                      x3.lanewise(LSHL, shift).lanewise(ASHR, 24).convertShape(I2F, FLOATS, 0))
                  .fma(FloatVector.fromArray(FLOATS, w, at + 3 * apart), s3);
        }
      }
      s0.intoArray(w, partials + row * ROW);
      s1.intoArray(w, partials + row * ROW + LANES);
      s2.intoArray(w, partials + row * ROW + 2 * LANES);
      s3.intoArray(w, partials + row * ROW + 3 * LANES);
    }
  }

  private static void addWhole(float[] w, int sum, int weights, Rows rows) {
    MemorySegment m0 = rows.a().memory();
    MemorySegment m1 = rows.b().memory();
    MemorySegment m2 = rows.c().memory();
    MemorySegment m3 = rows.d().memory();
    int pitch = rows.pitch();
    int step = one;
    for (int row = 0; row != pitch; row += step) {
      long r0 = rows.a().offsetOf(row);
      long r1 = rows.b().offsetOf(row);
      long r2 = rows.c().offsetOf(row);
      long r3 = rows.d().offsetOf(row);
      FloatVector p0 = FloatVector.broadcast(FLOATS, w[weights + row]);
      FloatVector p1 = FloatVector.broadcast(FLOATS, w[weights + row + pitch]);
      FloatVector p2 = FloatVector.broadcast(FLOATS, w[weights + row + 2 * pitch]);
      FloatVector p3 = FloatVector.broadcast(FLOATS, w[weights + row + 3 * pitch]);
      for (int i = 0; i != rows.vectors(); i += step) {
        FloatVector x0 = FloatVector.fromMemorySegment(FLOATS, m0, r0 + i * BYTES, LITTLE_ENDIAN);
        FloatVector x1 = FloatVector.fromMemorySegment(FLOATS, m1, r1 + i * BYTES, LITTLE_ENDIAN);
        FloatVector x2 = FloatVector.fromMemorySegment(FLOATS, m2, r2 + i * BYTES, LITTLE_ENDIAN);
        FloatVector x3 = FloatVector.fromMemorySegment(FLOATS, m3, r3 + i * BYTES, LITTLE_ENDIAN);
        FloatVector s = x0.mul(p0);
        s = x1.fma(p1, s);
        s = x2.fma(p2, s);
        s = x3.fma(p3, s);
        s.add(FloatVector.fromArray(FLOATS, w, sum + i * LANES)).intoArray(w, sum + i * LANES);
      }
    }
  }

  private static void addPairs(float[] w, int sum, int weights, Rows rows) {
    MemorySegment m0 = rows.a().memory();
    MemorySegment m1 = rows.b().memory();
    MemorySegment m2 = rows.c().memory();
    MemorySegment m3 = rows.d().memory();
    int pitch = rows.pitch();
    int step = one;
    for (int row = 0; row != pitch; row += step) {
      long r0 = rows.a().offsetOf(row);
      long r1 = rows.b().offsetOf(row);
      long r2 = rows.c().offsetOf(row);
      long r3 = rows.d().offsetOf(row);
      FloatVector p0 = FloatVector.broadcast(FLOATS, w[weights + row]);
      FloatVector p1 = FloatVector.broadcast(FLOATS, w[weights + row + pitch]);
      FloatVector p2 = FloatVector.broadcast(FLOATS, w[weights + row + 2 * pitch]);
      FloatVector p3 = FloatVector.broadcast(FLOATS, w[weights + row + 3 * pitch]);
      for (int i = 0; i != rows.vectors(); i += step) {
        IntVector x0 = IntVector.fromMemorySegment(INTS, m0, r0 + i * BYTES, LITTLE_ENDIAN);
        IntVector x1 = IntVector.fromMemorySegment(INTS, m1, r1 + i * BYTES, LITTLE_ENDIAN);
        IntVector x2 = IntVector.fromMemorySegment(INTS, m2, r2 + i * BYTES, LITTLE_ENDIAN);
        IntVector x3 = IntVector.fromMemorySegment(INTS, m3, r3 + i * BYTES, LITTLE_ENDIAN);
        FloatVector s = ((FloatVector) x0.lanewise(LSHL, 16).reinterpretShape(FLOATS, 0)).mul(p0);
        s = ((FloatVector) x1.lanewise(LSHL, 16).reinterpretShape(FLOATS, 0)).fma(p1, s);
        s = ((FloatVector) x2.lanewise(LSHL, 16).reinterpretShape(FLOATS, 0)).fma(p2, s);
        s = ((FloatVector) x3.lanewise(LSHL, 16).reinterpretShape(FLOATS, 0)).fma(p3, s);
        s.add(FloatVector.fromArray(FLOATS, w, sum + 2 * i * LANES))
            .intoArray(w, sum + 2 * i * LANES);
        s = ((FloatVector) x0.and(HIGH).reinterpretShape(FLOATS, 0)).mul(p0);
        s = ((FloatVector) x1.and(HIGH).reinterpretShape(FLOATS, 0)).fma(p1, s);
        s = ((FloatVector) x2.and(HIGH).reinterpretShape(FLOATS, 0)).fma(p2, s);
        s = ((FloatVector) x3.and(HIGH).reinterpretShape(FLOATS, 0)).fma(p3, s);
        s.add(FloatVector.fromArray(FLOATS, w, sum + 2 * i * LANES + LANES))
            .intoArray(w, sum + 2 * i * LANES + LANES);
      }
    }
  }

  private static void addQuads(float[] w, int sum, int weights, Rows rows) {
    MemorySegment m0 = rows.a().memory();
    MemorySegment m1 = rows.b().memory();
    MemorySegment m2 = rows.c().memory();
    MemorySegment m3 = rows.d().memory();
    int pitch = rows.pitch();
    int apart = rows.vectorSpacing();
    int step = one;
    for (int row = 0; row != pitch; row += step) {
      long r0 = rows.a().offsetOf(row);
      long r1 = rows.b().offsetOf(row);
      long r2 = rows.c().offsetOf(row);
      long r3 = rows.d().offsetOf(row);
      FloatVector p0 = FloatVector.broadcast(FLOATS, w[weights + row]);
      FloatVector p1 = FloatVector.broadcast(FLOATS, w[weights + row + pitch]);
      FloatVector p2 = FloatVector.broadcast(FLOATS, w[weights + row + 2 * pitch]);
      FloatVector p3 = FloatVector.broadcast(FLOATS, w[weights + row + 3 * pitch]);
      for (int i = 0; i != rows.vectors(); i += step) {
        IntVector x0 = IntVector.fromMemorySegment(INTS, m0, r0 + i * BYTES, LITTLE_ENDIAN);
        IntVector x1 = IntVector.fromMemorySegment(INTS, m1, r1 + i * BYTES, LITTLE_ENDIAN);
        IntVector x2 = IntVector.fromMemorySegment(INTS, m2, r2 + i * BYTES, LITTLE_ENDIAN);
        IntVector x3 = IntVector.fromMemorySegment(INTS, m3, r3 + i * BYTES, LITTLE_ENDIAN);
        for (int part = 0; part < 4; part++) {
          int shift = 24 - 8 * part;
          int at = sum + (4 * i + part) * LANES;
          ((FloatVector) x0.lanewise(LSHL, shift).lanewise(ASHR, 24).convertShape(I2F, FLOATS, 0))
              .fma(p0, FloatVector.fromArray(FLOATS, w, at))
              .intoArray(w, at);
          ((FloatVector) x1.lanewise(LSHL, shift).lanewise(ASHR, 24).convertShape(I2F, FLOATS, 0))
              .fma(p1, FloatVector.fromArray(FLOATS, w, at + apart))
              .intoArray(w, at + apart);
          ((FloatVector) x2.lanewise(LSHL, shift).lanewise(ASHR, 24).convertShape(I2F, FLOATS, 0))
              .fma(p2, FloatVector.fromArray(FLOATS, w, at + 2 * apart))
              .intoArray(w, at + 2 * apart);
          ((FloatVector) x3.lanewise(LSHL, shift).lanewise(ASHR, 24).convertShape(I2F, FLOATS, 0))
              .fma(p3, FloatVector.fromArray(FLOATS, w, at + 3 * apart))
              .intoArray(w, at + 3 * apart);
        }
      }
    }
  }
}
