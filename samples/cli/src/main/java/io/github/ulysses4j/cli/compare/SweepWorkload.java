package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.cli.ranks.RankContext;
import java.util.Optional;

/**
 * What {@code compare} times at each point. It is immutable, so all ranks of a process share it.
 */
sealed interface SweepWorkload permits AttentionSweepWorkload, TrainingSweepWorkload {
  /** Returns the shape of a layer's attention, on the ranks that share a sequence. */
  AttentionShape shape();

  boolean isCausal();

  /** Returns the model's path as the user gave it, or an empty string for attention alone. */
  String model();

  /** Returns the sizes and the settings in words. */
  String describe();

  /** Returns a sentence on how to need less memory. */
  String memoryAdvice();

  /** Measures the hardware, for {@link #predict}. Every rank calls it. */
  Hardware calibrate(RankContext context, long memoryLimit);

  /**
   * Returns the cost model's figures for a step.
   *
   * @throws IllegalArgumentException if it cannot price the point
   */
  PointCost predict(Hardware hardware, SweepPoint point);

  /**
   * Runs a point's steps, and returns the fastest one's cost on the leader. Every rank calls it.
   *
   * @throws PointSkippedException on every rank, before anything is allocated
   */
  Optional<PointCost> measure(SweepPointRun pointRun);
}
