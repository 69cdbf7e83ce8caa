package io.github.ulysses4j.attention.mask;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * Reads a block mask in host memory. Heads and blocks have global indices. {@code x} counts blocks
 * of queries and {@code y} blocks of keys, unless the mask is {@link #reversed}.
 */
public record BlockMask(
    MemorySegment flags, int blockSize, long headStride, long xStride, long yStride) {

  /** Returns the options' mask, or null if they have none. */
  public static @Nullable BlockMask of(AttentionOptions options) {
    Tensor mask = options.blockMask().orElse(null);
    if (mask == null) {
      return null;
    }
    long headStride = mask.size(0) == 1 ? 0 : mask.stride(0);
    return new BlockMask(
        mask.segment(), options.blockSize(), headStride, mask.stride(1), mask.stride(2));
  }

  /** Returns the transposed mask, in which {@code x} counts blocks of keys. */
  public BlockMask reversed() {
    return new BlockMask(flags, blockSize, headStride, yStride, xStride);
  }

  /** Returns whether a block is visible. */
  public boolean shows(int head, long xBlock, long yBlock) {
    return flags.get(JAVA_BYTE, head * headStride + xBlock * xStride + yBlock * yStride) != 0;
  }
}
