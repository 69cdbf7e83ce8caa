package io.github.ulysses4j.jmh.support;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import java.util.SplittableRandom;

/** The sizes, the mask and the kind of input of one attention benchmark. The batch is 1. */
public record CausalWorkload(DType dtype, long seq, int heads, int dim, AttentionVariant variant) {
  /** A backward pass has five matrix products where a forward pass has two. */
  public static final double BACKWARD_COST = 2.5;

  private static final int BLOCK = 128;

  /** The share of the blocks off the diagonal that are visible. */
  private static final double VISIBLE_BLOCK_SHARE = 0.093;

  public AttentionShape shape() {
    return AttentionShape.of(dtype, 1, heads, dim);
  }

  public AttentionOptions options() {
    AttentionOptions causal = AttentionOptions.causal();
    return switch (variant) {
      case PLAIN, SPREAD -> causal;
      case DETERMINISTIC -> causal.withDeterministicBackward();
      case WINDOW, NARROW -> causal.withWindow(window(), 0);
      case BLOCKS -> causal.withBlockMask(blockMask(), BLOCK);
    };
  }

  boolean sees(long query, long key) {
    return key <= query
        && query - key <= window()
        && (variant != AttentionVariant.BLOCKS || showsBlock(query / BLOCK, key / BLOCK));
  }

  /** Returns how many earlier keys a query may see. */
  private long window() {
    return switch (variant) {
      case WINDOW -> seq / 4;
      case NARROW -> (long) ((double) seq * (1 - Math.sqrt(0.9)));
      case PLAIN, DETERMINISTIC, SPREAD, BLOCKS -> seq;
    };
  }

  private static boolean showsBlock(long queries, long keys) {
    return queries == keys
        || new SplittableRandom(queries << 32 | keys).nextDouble() < VISIBLE_BLOCK_SHARE;
  }

  private Tensor blockMask() {
    int blocks = Math.toIntExact(Math.ceilDiv(seq, BLOCK));
    byte[] flags = new byte[Math.multiplyExact(blocks, blocks)];
    for (int i = 0; i < flags.length; i++) {
      flags[i] = (byte) (showsBlock(i / blocks, i % blocks) ? 1 : 0);
    }
    return Tensor.wrap(MemorySegment.ofArray(flags), DType.BOOL, 1, blocks, blocks);
  }

  /** Returns the FLOPs of a forward pass, counting only the visible query-key pairs. */
  public double forwardFlops() {
    return 4.0 * dim * shape().visiblePairs(TokenLayout.contiguous(seq, 1), options());
  }
}
