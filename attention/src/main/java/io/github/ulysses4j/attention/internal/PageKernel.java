package io.github.ulysses4j.attention.internal;

import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.internal.Int8Rows.Conversion;
import java.util.List;

/** What a device does with {@link Page}s. Arguments are checked, and held open. */
public interface PageKernel {
  /** The most queries of a decoder. With more, FlashAttention's tiles are full enough to win. */
  int MOST_QUERIES = 8;

  /** Loads or compiles what decoding over so many tokens will need. */
  void prepare(AttentionShape shape, long tokens, boolean int8);

  /** Returns a bound on the pool memory that decoding over so many pages takes. */
  default double scratchBytes(AttentionShape shape, long pages) {
    return 0;
  }

  /** Returns whether a {@link Decoder} can read this page where it lies. */
  boolean reads(Page page);

  /** Returns a decoder over pages that it {@link #reads}, of which there is at least one. */
  Decoder over(PageIndex pages);

  /** Adds the plain rows to the int8 ones before them. Each conversion has a page to itself. */
  void quantize(List<Conversion> conversions);

  /** Writes the plain rows from as many int8 ones. */
  void dequantize(List<Conversion> conversions);

  /**
   * Attention for a few queries, which splits the keys and merges the splits through their lse. It
   * reads a KV head once for all the queries of its group.
   */
  interface Decoder extends AutoCloseable {
    /** Writes every row of an f32 result. It leaves the sinks out. */
    void forward(Queries queries, AttentionOutput into);

    @Override
    default void close() {}
  }
}
