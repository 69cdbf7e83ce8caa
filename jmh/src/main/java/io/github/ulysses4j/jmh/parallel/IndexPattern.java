package io.github.ulysses4j.jmh.parallel;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT;

import io.github.ulysses4j.jmh.support.WrongResultException;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import java.util.function.LongUnaryOperator;

/** Fills and checks f32 buffers whose elements encode their source rank and index. */
final class IndexPattern {
  /** Prime, to expose offsets that are off by a power of two, and small, for exact f32 sums. */
  private static final long MODULUS = 1_000_003;

  private IndexPattern() {}

  /** Returns the element at an index of a rank's send buffer. */
  static long value(int rank, long index) {
    return (index + 250_007L * rank) % MODULUS;
  }

  static void fill(Tensor buffer, int rank) {
    MemorySegment memory = buffer.segment();
    for (long i = 0; i < buffer.elementCount(); i++) {
      memory.setAtIndex(JAVA_FLOAT, i, (float) value(rank, i));
    }
  }

  static void check(String name, Tensor buffer, LongUnaryOperator expected) {
    MemorySegment memory = buffer.segment();
    for (long i = 0; i < buffer.elementCount(); i++) {
      float actual = memory.getAtIndex(JAVA_FLOAT, i);
      float wanted = (float) expected.applyAsLong(i);
      if (actual != wanted) {
        throw new WrongResultException("Element %d of %s".formatted(i, name), actual, wanted);
      }
    }
  }
}
