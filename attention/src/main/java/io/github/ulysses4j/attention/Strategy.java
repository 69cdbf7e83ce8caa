package io.github.ulysses4j.attention;

import java.util.Locale;

/**
 * The kind of sequence parallelism (context parallelism): how the ranks share the work. All give
 * the one-rank result on any layout, and all but {@link #COLAI} take every option on every device.
 * Later releases may add constants.
 */
public enum Strategy {
  /** DeepSpeed-Ulysses: all-to-alls give each rank every token of some heads, and back. */
  ULYSSES,
  /** Ring Attention: queries stay, while keys and values pass from rank to rank. */
  RING,
  /** Unified sequence parallelism: Ulysses within groups of ranks, and a ring between them. */
  USP,
  /** Queries stay, while keys and values are gathered a few heads at a time. */
  ALLGATHER,
  /** DistFlashAttn: ranks with little causal work compute blocks for those with much. */
  DISTFLASH,
  /**
   * A baseline with Megatron-SP's traffic: all-gather q, k and v, and reduce-scatter the output.
   */
  MEGATRON,
  /**
   * A baseline: Colossal-AI's Ring Self-Attention, which keeps whole score rows. It runs only on
   * the CPU, takes no option but the causal mask and a scale, and uses no {@link LocalAttention}.
   */
  COLAI;

  /** Returns the name in lower case. */
  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
