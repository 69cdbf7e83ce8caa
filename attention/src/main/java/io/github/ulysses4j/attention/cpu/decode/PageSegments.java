package io.github.ulysses4j.attention.cpu.decode;

import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * A page's memory segments and strides, taken out of its tensors once. A decoding step reads so
 * much that it evicts everything else from the processor's caches. Each object that it then follows
 * costs a cache miss, and there are several between a tensor and its segment.
 */
record PageSegments(
    Strided k,
    Strided v,
    @Nullable Int8Parameters int8Keys,
    @Nullable Int8Parameters int8Values,
    long start) {
  /** One tensor's memory, with its strides in elements. */
  record Strided(MemorySegment memory, long batchStride, long tokenStride, long headStride) {
    static Strided of(Tensor rows) {
      return new Strided(rows.segment(), rows.stride(0), rows.stride(1), rows.stride(2));
    }

    long indexOf(long batchRow, long token, int head) {
      return batchRow * batchStride + token * tokenStride + head * headStride;
    }
  }

  static PageSegments of(Page page) {
    boolean int8 = page.scales() != null;
    return new PageSegments(
        Strided.of(page.k()),
        Strided.of(page.v()),
        int8 ? Int8Parameters.of(page.int8Keys()) : null,
        int8 ? Int8Parameters.of(page.int8Values()) : null,
        page.start());
  }
}
