package io.github.ulysses4j.attention.cpu.decode;

import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * A page's segments and strides. A step streams so much past the processor's caches that every
 * object is a miss, and a tensor has several on the way to these.
 */
record PageSegments(
    Part k,
    Part v,
    @Nullable Int8Parameters int8Keys,
    @Nullable Int8Parameters int8Values,
    long start) {
  /** Strides count elements. */
  record Part(MemorySegment memory, long batchStride, long tokenStride, long headStride) {
    static Part of(Tensor rows) {
      return new Part(rows.segment(), rows.stride(0), rows.stride(1), rows.stride(2));
    }

    long indexOf(long batchRow, long token, int head) {
      return batchRow * batchStride + token * tokenStride + head * headStride;
    }
  }

  static PageSegments of(Page page) {
    boolean int8 = page.scales() != null;
    return new PageSegments(
        Part.of(page.k()),
        Part.of(page.v()),
        int8 ? Int8Parameters.of(page.int8Keys()) : null,
        int8 ? Int8Parameters.of(page.int8Values()) : null,
        page.start());
  }
}
