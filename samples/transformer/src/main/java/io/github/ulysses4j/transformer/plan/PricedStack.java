package io.github.ulysses4j.transformer.plan;

/** Whose way of running a step is priced. */
public enum PricedStack {
  /** What {@code ulysses train} does. */
  OURS,
  /**
   * Attention as the papers' stacks run it. Recomputation covers the whole layer, attention too,
   * except under DistFlashAttn, which introduced keeping its output. It communicates as in {@code
   * CostModel.asPublished}.
   */
  PUBLISHED_ATTENTION,
  /**
   * That, and ZeRO's traffic in the weights' type, by NCCL's own collectives and behind the layers.
   */
  PUBLISHED
}
