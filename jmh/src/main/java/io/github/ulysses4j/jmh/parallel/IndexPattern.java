package io.github.ulysses4j.jmh.parallel;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT;

import io.github.ulysses4j.jmh.support.WrongResultException;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import java.util.function.LongUnaryOperator;

/** Buffers of f32 whose every element says where it came from. */
final class IndexPattern {
  /** Prime, so that no power-of-two shift goes unseen, and small enough for exact sums in f32. */
  private static final long MODULUS = 1_000_003;

  private IndexPattern() {}

  /** Returns what a rank holds at an index of its source. */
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
