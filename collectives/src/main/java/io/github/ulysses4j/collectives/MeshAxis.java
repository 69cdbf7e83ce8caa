package io.github.ulysses4j.collectives;

/**
 * A kind of parallelism, as an axis of a {@link RankMesh}. They are declared in the default order:
 * the more an axis communicates, the later it comes, and the closer together its ranks lie.
 */
public enum MeshAxis {
  /** Ranks hold different layers. */
  PIPELINE,
  /** Ranks hold different samples. */
  DATA,
  /** Ranks hold different tokens, and pass keys and values round. */
  RING,
  /** Ranks hold different tokens, and trade them for heads. */
  ULYSSES,
  /** Ranks hold different parts of each weight matrix. */
  TENSOR
}
