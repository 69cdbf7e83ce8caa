package io.github.ulysses4j.attention;

/**
 * What {@link CostModel#choose} compares: the predicted cost of some work under one scheme. A
 * {@link LayerCost} is that of one layer's attention, and a caller can supply that of a whole step.
 * Implementations are immutable, and any thread may use them.
 */
public interface SchemeCost {
  /** Returns the scheme that was priced. */
  Scheme scheme();

  /** Returns the whole time. */
  double seconds();

  /** Returns the part of the time in which computation waits for transfers. */
  double communicationSeconds();

  /** Returns the peak memory of the rank that needs most. */
  double peakBytes();
}
