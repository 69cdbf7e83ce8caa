package io.github.ulysses4j.collectives;

/**
 * A kind of parallelism, as an axis of a {@link RankMesh}. The axes are declared in their default
 * order, outermost first. An axis that communicates more comes later, so that its ranks have closer
 * numbers and so faster links.
 */
public enum MeshAxis {
  /** Pipeline parallelism: ranks hold different layers. */
  PIPELINE,
  /** Data parallelism: ranks hold different samples. */
  DATA,
  /**
   * Context parallelism by ring attention: ranks hold different tokens, and pass keys and values
   * around a ring.
   */
  RING,
  /**
   * Context parallelism by Ulysses: ranks hold different tokens, and an all-to-all gives each rank
   * all tokens of some heads.
   */
  ULYSSES,
  /** Tensor parallelism: ranks hold different parts of each weight matrix. */
  TENSOR
}
