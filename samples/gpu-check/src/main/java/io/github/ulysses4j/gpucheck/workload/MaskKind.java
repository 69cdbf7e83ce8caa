package io.github.ulysses4j.gpucheck.workload;

import java.util.Locale;

/**
 * The kinds of mask and bias that a problem can have. Each says what its {@linkplain
 * ProblemMask#numbers numbers} are. gpu_masks.py defines the same masks from the same numbers.
 */
public enum MaskKind {
  FULL,
  CAUSAL,
  /** Causal packed documents. The numbers are their boundaries. */
  DOCUMENTS,
  /** A causal window. The number is that of the earlier keys that a query sees. */
  WINDOW,
  /** An encoder's padded batch. The numbers are the rows' lengths. */
  RIGHT_PADDED,
  /** A decoder's padded batch, which is causal. The numbers are the rows' tokens of padding. */
  LEFT_PADDED,
  /** A key mask. Each row has the start and the end of each run of hidden keys. */
  KEY_MASK,
  /** Packed cross-attention. The numbers are cu_seqlens_q and cu_seqlens_k. */
  CROSS_DOCUMENTS,
  /** The numbers are the lengths of the rows' prefixes. */
  PREFIX_LM,
  /** Causal text with images. Each row has the start and the end of each image. */
  IMAGE_SPANS,
  /** Causal chunks. The number is their size. */
  CHUNKS,
  /** Causal answers to one prefix. Each row has 0, the prefix's end, and each answer's end. */
  SHARED_PREFIX,
  /** StreamingLLM's mask. The numbers count the first tokens and the window's earlier keys. */
  FIRST_AND_WINDOW,
  /** As {@link #WINDOW}, but given as a range for each query. */
  LISTED_WINDOW,
  /**
   * A bool for each pair, which shows the pixels of an image their neighbours. The numbers are the
   * image's width, and how many rows and columns away a neighbour may be.
   */
  DENSE,
  /** No mask, but a {@link RelativeBias}. */
  T5_BIAS,
  /** The same, and the backward pass computes the bias's gradient too. */
  TRAINABLE_T5_BIAS;

  /** Tells whether this is one of the first four, which FlashAttention has too. */
  public boolean isBasic() {
    return compareTo(WINDOW) <= 0;
  }

  public boolean hasBias() {
    return this == T5_BIAS || this == TRAINABLE_T5_BIAS;
  }

  /** Tells whether some queries may be padding, whose lse is −∞. */
  public boolean hasPadding() {
    return this == RIGHT_PADDED || this == LEFT_PADDED;
  }

  /** Returns the name as point names and JSON requests have it, such as {@code prefix-lm}. */
  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT).replace('_', '-');
  }
}
