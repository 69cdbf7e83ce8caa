package io.github.ulysses4j.attention.cpu.decode;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_SHORT_UNALIGNED;

import io.github.ulysses4j.attention.cpu.decode.PageSegments.Strided;
import io.github.ulysses4j.attention.internal.Int8Rows;
import io.github.ulysses4j.memory.cpu.FloatCopier;
import java.lang.foreign.MemorySegment;

/** Reads and writes the quantization parameters of {@link Int8Rows}: the scales and the grids. */
record Int8Parameters(Strided scales, Strided grids) {
  static Int8Parameters of(Int8Rows rows) {
    return new Int8Parameters(Strided.of(rows.scales().transpose(1, 2)), Strided.of(rows.grids()));
  }

  float scale(long batchRow, long token, int head) {
    long index = scales.indexOf(batchRow, token, head);
    return FloatCopier.fromBf16(scales.memory().getAtIndex(JAVA_SHORT_UNALIGNED, index));
  }

  /** Reads the scales of consecutive tokens. {@code bits} is scratch space for their bf16 form. */
  void readScales(float[] into, short[] bits, long batchRow, long token, int head, int count) {
    long offset = scales.indexOf(batchRow, token, head) * Short.BYTES;
    MemorySegment.copy(scales.memory(), JAVA_SHORT_UNALIGNED, offset, bits, 0, count);
    for (int i = 0; i < count; i++) {
      into[i] = FloatCopier.fromBf16(bits[i]);
    }
  }

  void setScale(long batchRow, long token, int head, float scale) {
    short bits = FloatCopier.toBf16(scale);
    scales.memory().setAtIndex(JAVA_SHORT_UNALIGNED, scales.indexOf(batchRow, token, head), bits);
  }

  void readGrids(float[] centers, float[] steps, long batchRow, int head, int dim) {
    for (int row = 0; row < 2; row++) {
      long offset = grids.indexOf(batchRow, row, head) * Float.BYTES;
      float[] into = row == 0 ? centers : steps;
      MemorySegment.copy(grids.memory(), JAVA_FLOAT_UNALIGNED, offset, into, 0, dim);
    }
  }

  void writeGrids(float[] centers, float[] steps, long batchRow, int head) {
    for (int row = 0; row < 2; row++) {
      long offset = grids.indexOf(batchRow, row, head) * Float.BYTES;
      float[] from = row == 0 ? centers : steps;
      MemorySegment.copy(from, 0, grids.memory(), JAVA_FLOAT_UNALIGNED, offset, from.length);
    }
  }
}
