package io.github.ulysses4j.attention.internal;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.mask.Band;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;

/**
 * How a GPU divides a backward call into work items. An item is a strip of keys, one query head,
 * and one run of the queries that see those keys. In Ampere's deterministic mode, in f32 and at
 * head dims above 256, an item takes all the query heads of its KV head instead.
 *
 * @param isAtomic whether items have one query head, and add up their gradients with atomics
 * @param span the most queries that see one strip
 * @param runLength the most queries of an item
 */
public record BackwardItems(Sizes sizes, boolean isAtomic, long span, long runLength) {
  /** The padding of {@link #querySumShape} in all kernels but one. */
  public static final int USUAL_PADDING = 16;

  /** The most keys of a strip, and the most queries of a tile. */
  private static final int TILE = 128;

  /**
   * The most terms of one sum in registers. Tensor cores round their sums toward zero, so a sum
   * shrinks as it grows: by an estimated 0.02% over this many terms, and 1.3% over 8 million.
   */
  private static final int LONGEST_SUM = 128 << 10;

  /** Where uncut items keep this share of the SMs busy, cutting them costs more than it gains. */
  private static final double ENOUGH_IN_USE = 0.85;

  /** Items that need cutting are cut into this many per SM, counting those left empty by a mask. */
  private static final int ITEMS_PER_SM = 10;

  /** Writing dK and dV costs an item about as much as some hundreds of queries do. */
  private static final int SHORTEST_RUN = 1024;

  /** The sizes of one call. */
  public record Sizes(long batch, long queries, long keys, long heads, long kvHeads) {}

  /** Divides a call for a GPU with this many SMs. Packed documents do not change the result. */
  public static BackwardItems of(AttentionCall call, int multiprocessors) {
    long[] q = call.q().shape();
    var sizes = new Sizes(q[0], q[1], call.k().size(1), q[2], call.k().size(2));
    AttentionOptions options = call.options();
    if (HopperDims.areWide(q[3], call.v().size(3))) {
      options = options.withDeterministicBackward(); // the wide kernels have no other mode
    }
    return of(call.q().dtype(), sizes, options, Band.narrowestOf(call), multiprocessors);
  }

  /** As {@link #of(AttentionCall, int)}, from the sizes of a call at head dims up to 256. */
  public static BackwardItems of(
      DType dtype, Sizes sizes, AttentionOptions options, int multiprocessors) {
    return of(dtype, sizes, options, Band.of(options, 0, 0), multiprocessors);
  }

  private static BackwardItems of(
      DType dtype, Sizes sizes, AttentionOptions options, Band band, int multiprocessors) {
    long span = Math.min(sizes.queries(), band.highest() - band.lowest() + TILE);
    boolean atomic = dtype != DType.F32 && !options.hasDeterministicBackward();
    var uncut = new BackwardItems(sizes, atomic, span, Math.max(1, span));
    if (dtype == DType.F32) {
      return uncut; // its long sums are ordinary additions, which round to nearest
    }
    if (!atomic) {
      return uncut.withRunLength(
          LONGEST_SUM / Math.max(1, sizes.heads() / Math.max(1, sizes.kvHeads())));
    }
    double perSm = Math.max(1, uncut.count()) / multiprocessors;
    // Under a causal mask the longest item takes twice the mean. Equal items run in whole waves.
    boolean triangular = options.isCausal() && span == sizes.queries();
    double inUse = triangular ? perSm / 2 : perSm / Math.ceil(perSm);
    long length =
        inUse >= ENOUGH_IN_USE ? span : (long) Math.ceil((double) span * perSm / ITEMS_PER_SM);
    return uncut.withRunLength(Math.clamp(length, SHORTEST_RUN, LONGEST_SUM));
  }

  /**
   * Returns the {@code [batch, heads, queries, dim]} of the f32 scratch in which Hopper's kernels
   * sum a 16-bit call's dQ, whatever the gradient's own type. The dim is padded to that of a
   * kernel, and the queries to a multiple of {@code padding}.
   */
  public static long[] querySumShape(AttentionCall call, int padding) {
    Tensor q = call.q();
    long dim = HopperDims.of(q.size(3), call.v().size(3)).dim();
    return new long[] {q.size(0), q.size(2), Math.ceilDiv(q.size(1), padding) * padding, dim};
  }

  /**
   * Returns the items of Hopper's deterministic mode. They have one query head, and wait for their
   * turn to add. Each run takes a launch of its own, so runs are as long as they may be.
   */
  public BackwardItems inOrder() {
    return new BackwardItems(sizes, true, span, LONGEST_SUM);
  }

  /** Returns items of up to this many queries, rounded up to whole tiles. */
  public BackwardItems withRunLength(long queries) {
    return new BackwardItems(
        sizes, isAtomic, span, Math.max(1, Math.ceilDiv(queries, TILE)) * TILE);
  }

  /** Leaves out the runs that even the longest segment is too short to reach. */
  public BackwardItems within(long longestSegment) {
    return new BackwardItems(sizes, isAtomic, Math.min(span, longestSegment), runLength);
  }

  /** Returns the runs of each strip. A mask may leave some of them empty. */
  public long runs() {
    return Math.max(1, Math.ceilDiv(span, runLength));
  }

  /** Returns the number of items, the empty ones included. */
  public double count() {
    double heads = (double) (isAtomic ? sizes.heads() : sizes.kvHeads());
    return heads
        * (double) sizes.batch()
        * (double) Math.ceilDiv(sizes.keys(), TILE)
        * (double) runs();
  }

  /** Returns whether several items add to one key's gradients, which must then be summed in f32. */
  public boolean shareKeys() {
    return runs() > 1 || (isAtomic && sizes.heads() > sizes.kvHeads());
  }
}
