package io.github.ulysses4j.transformer.plan;

/** Which software the planner assumes: this project's, or that of the published papers. */
public enum PricedStack {
  /** What {@code ulysses train} does. */
  OURS,
  /**
   * Attention as the papers' systems run it. Recomputation repeats the whole layer, attention
   * included, except under DistFlashAttn, which keeps attention's output. Communication follows
   * {@code CostModel.asPublished}.
   */
  PUBLISHED_ATTENTION,
  /**
   * As {@link #PUBLISHED_ATTENTION}, and ZeRO also uses NCCL's own collectives in the weights'
   * type, overlapped with the layers' compute.
   */
  PUBLISHED
}
