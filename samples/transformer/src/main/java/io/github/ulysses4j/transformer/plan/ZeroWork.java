package io.github.ulysses4j.transformer.plan;

import io.github.ulysses4j.attention.CostModel;
import io.github.ulysses4j.transformer.model.ParameterGroup;

/**
 * The seconds that a rank spends on parameters: ZeRO's traffic and sums, and the optimizer.
 *
 * @param published whether gradients travel in the weights' type, behind the backward pass
 */
record ZeroWork(CostModel model, DenseRates rates, TrainingJob job, boolean published) {
  /** A step clears each gradient and takes its norm; AdamW reads it, and updates three numbers. */
  private static final int OPTIMIZER_TOUCHES = 9;

  /**
   * Returns how long a layer's pass waits for the next layer's weights and, backward, its own sum.
   *
   * @param beforeAttention the compute until attention first needs the links, which are taken in
   *     turn
   * @param whole all of the pass's compute
   */
  double layerWait(boolean backward, double beforeAttention, double whole) {
    double size = (double) ParameterGroup.layer(job.config(), 0).size();
    double gather = job.stage() == 3 ? gather(size) : 0;
    double sum = backward && job.stage() >= 2 ? sum(size) : 0;
    if (published) {
      return Math.max(0, gather + sum - whole);
    }
    return Math.max(0, gather - (job.mesh().group() == 1 ? whole : beforeAttention)) + sum;
  }

  /** Returns how long a pass waits for the weights and the sums of the embedding and the head. */
  double endsWait() {
    double size = (double) ParameterGroup.ends(job.config()).getFirst().size();
    return (job.stage() == 3 ? gather(size) : 0) + (job.stage() >= 2 ? 2 * sum(size) : 0);
  }

  /** Returns how long a step waits for what the lower stages send only once. */
  double stepWait() {
    double all = parameters();
    return switch (job.stage()) {
      case 0 -> 2 * sum(all);
      case 1 -> sum(all) + gather(all);
      case 2 -> gather(all);
      default -> 0;
    };
  }

  /** Returns the compute of a step: zeroing and adding up gradients, and the optimizer. */
  double compute() {
    int sums = job.mesh().ranks() == 1 ? 0 : job.stage() >= 2 ? job.mesh().accumulate() : 1;
    return rates.memorySeconds(
        Float.BYTES * (sums * 4 * parameters() + OPTIMIZER_TOUCHES * updated()));
  }

  /** Returns how many weights a rank updates. */
  double updated() {
    return parameters() / (job.stage() >= 1 ? job.mesh().ranks() : 1);
  }

  private double parameters() {
    return (double) ParameterGroup.parameterCount(job.config());
  }

  private double gather(double size) {
    return model.allGatherSeconds(size * job.passOptions().dtype().byteSize());
  }

  /** Ours goes in four pieces. */
  private double sum(double size) {
    return published ? gather(size) : 4 * model.allGatherSeconds(size * Float.BYTES / 4);
  }
}
