package io.github.ulysses4j.attention.internal;

import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.internal.Int8Rows.Conversion;
import java.util.List;

/**
 * A device's kernels for the KV cache's {@link Page}s. The caller validates the arguments, and
 * keeps their tensors open during a call.
 */
public interface PageKernel {
  /** The most queries that are decoded over pages in host memory. */
  int FEW_QUERIES = 8;

  /**
   * Returns the most queries for which a {@link Decoder} should read these pages. For more,
   * FlashAttention's tiles are faster.
   */
  default int mostQueries(List<Page> pages) {
    return FEW_QUERIES;
  }

  /** Loads or compiles the kernels for decoding over a cache of this many tokens. */
  void prepare(AttentionShape shape, long tokens, boolean int8);

  /** Returns an upper bound on the pool memory that decoding over this many pages needs. */
  default double scratchBytes(AttentionShape shape, long pages) {
    return 0;
  }

  /** Returns whether a {@link Decoder} can read this page in place. */
  boolean reads(Page page);

  /** Returns a decoder over one or more pages, all of which {@link #reads} must accept. */
  Decoder over(PageIndex pages);

  /**
   * Quantizes each conversion's plain rows, after the int8 rows already in its page. No two
   * conversions may share a grid.
   */
  void quantize(List<Conversion> conversions);

  /** Dequantizes each conversion's int8 rows into its plain rows. */
  void dequantize(List<Conversion> conversions);

  /**
   * Flash-decoding: attention for a few queries, which splits the keys and merges the splits'
   * results by their lse. It reads each KV head once for all the query heads that share it (GQA).
   */
  interface Decoder extends AutoCloseable {
    /** Writes every row of a result, whose output is f32 or of the queries' type. */
    void forward(Queries queries, AttentionOutput into);

    @Override
    default void close() {}
  }
}
