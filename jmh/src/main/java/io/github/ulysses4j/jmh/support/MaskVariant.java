package io.github.ulysses4j.jmh.support;

/** The masks that are timed beside the causal one. Their sizes are for 8K tokens, and scale. */
public enum MaskVariant {
  /** The causal mask alone. */
  CAUSAL,
  /** Causal rows of 8K, about 5K and about 2K tokens. */
  RIGHT_PADDING,
  LEFT_PADDING,
  /** Causal, without the first 512 keys, a run of 1,024 in the middle, and every 64th key. */
  KEY_MASK,
  /** Three documents with 1K, 3K and 4K queries, and 3K, 3K and 2K keys. */
  SEPARATE_DOCUMENTS,
  /** A prefix of 2K tokens. */
  PREFIX_LM,
  /** A span of 256 tokens in every 1,024. */
  SPANS,
  /** Causal chunks of 2K tokens. */
  CHUNKS,
  /** A prefix of 2K tokens, and six answers. */
  SHARED_PREFIX,
  /** Four first tokens, and a window of 2K. */
  FIRST_TOKENS_AND_WINDOW,
  /** Query {@code i} sees the keys from {@code i / 4} to {@code i / 2}, and a window of 1K. */
  LISTED_RANGES,
  /** Prefix-LM as a bool tensor that all heads share. */
  DENSE_BOOL_MASK,
  /** The same as an f32 tensor of 0 and −∞. */
  DENSE_FLOAT_MASK,
  /** Causal, with a bool tensor that hides one pair in 61, and so some in every tile. */
  SCATTERED_BOOL_MASK,
  /** Causal, with an f32 bias for each head and pair. */
  BIAS,
  /** The same in bf16. */
  BF16_BIAS,
  /** The f32 bias with its gradient. */
  TRAINABLE_BIAS
}
