package io.github.ulysses4j.attention.internal;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.mask.SequenceMask;
import io.github.ulysses4j.memory.Tensor;

/**
 * Which forward calls a GPU runs on its decode kernels, and what scratch memory those take. Both
 * the kernels' launcher and the cost model follow these rules.
 */
public record DecodeCalls(int multiprocessors) {
  /** With more queries, FlashAttention's larger tiles save more than the splits do. */
  public static final int MOST_QUERIES = 128;

  /**
   * So few queries fill at most a quarter of FlashAttention's tile, however many heads there are.
   */
  private static final int QUARTER_TILE = 32;

  /** With fewer visible keys, the splits save too little to pay for their merge. */
  private static final int LEAST_KEYS = 2048;

  /** Above this head dim, several warps share the columns of a row. */
  public static final int WIDEST_NARROW = 256;

  /** Two blocks of 64 rows. */
  private static final int PARTIAL_ROWS_PER_SM = 128;

  /** One block of 32 rows. */
  private static final int WIDE_PARTIAL_ROWS_PER_SM = 32;

  /** Returns whether {@link #includes} may accept a call on a part of such a problem. */
  public static boolean mayInclude(long queries, long keys, AttentionOptions options) {
    return queries <= MOST_QUERIES
        && keys >= LEAST_KEYS
        && options.dropout() == 0
        && options.blockMask().isEmpty()
        && options.mask().isEmpty()
        && options.bias().isEmpty()
        && RowSegments.describe(SequenceMask.of(options, queries, keys));
  }

  /**
   * Returns whether a call is for the decode kernels. The queries of the whole problem count, and
   * not only those of the call, so that {@link #mayInclude} can tell what to prepare.
   */
  public boolean includes(AttentionCall call) {
    Tensor q = call.q();
    // FlashAttention gives each head of each batch row one block.
    boolean leavesSmsIdle = 2.0 * (double) q.size(0) * (double) q.size(2) <= multiprocessors;
    return (q.size(1) <= QUARTER_TILE || leavesSmsIdle) && hasDecodableKeys(call);
  }

  /** Returns whether a call meets the rules that the CPU and a GPU share. */
  public static boolean hasDecodableKeys(AttentionCall call) {
    long kvHeads = call.k().size(2);
    boolean equalGroups = kvHeads == 1 || call.q().size(2) == kvHeads * call.headsPerKvHead();
    return call.q().elementCount() > 0
        && equalGroups
        && mayInclude(call.queryLength(), call.keyLength(), call.options())
        && RowSegments.of(call).mostKeys() >= LEAST_KEYS;
  }

  /** Returns the most rows that the results of all splits have together. */
  public long partialRows(long valueDim) {
    long ofSm = valueDim > WIDEST_NARROW ? WIDE_PARTIAL_ROWS_PER_SM : PARTIAL_ROWS_PER_SM;
    return ofSm * multiprocessors;
  }

  /**
   * Returns the size of the allocation for the splits' results. It is the same for all calls, so
   * that they reuse one block of the pool. A row has its padded output, a maximum and a sum.
   */
  public long partialBytes(long valueDim) {
    return partialRows(valueDim) * (paddedDim(valueDim) + 2) * Float.BYTES;
  }

  /** The splits' results are merged four columns at a time. */
  public static long paddedDim(long valueDim) {
    return Math.ceilDiv(valueDim, 4) * 4;
  }
}
