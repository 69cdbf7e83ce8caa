package io.github.ulysses4j.transformer.plan;

import io.github.ulysses4j.attention.CostModel;
import io.github.ulysses4j.transformer.model.ParameterGroup;

/**
 * The seconds that a rank spends on parameters: ZeRO's traffic and sums, and the optimizer.
 *
 * @param published whether gradients are sent in the weights' type, overlapped with compute
 */
record ZeroWork(CostModel model, DenseRates rates, TrainingJob job, boolean published) {
  /** Memory accesses per weight: clear the gradient, read it twice, read and write three values. */
  private static final int OPTIMIZER_TOUCHES = 9;

  /**
   * Returns how long a layer waits for the all-gather of the next layer's weights and, in the
   * backward pass, for the reduce-scatter of its own gradient.
   *
   * @param beforeAttention the compute before attention needs the links. Only this can hide the
   *     all-gather, since the two cannot use the links at once
   * @param whole the layer's total compute in this direction
   */
  double layerWait(boolean backward, double beforeAttention, double whole) {
    double size = (double) ParameterGroup.layer(job.config(), 0).size();
    double allGather = job.stage() == 3 ? allGather(size) : 0;
    double reduceScatter = backward && job.stage() >= 2 ? reduceScatter(size) : 0;
    if (published) {
      return Math.max(0, allGather + reduceScatter - whole);
    }
    return Math.max(0, allGather - (job.mesh().group() == 1 ? whole : beforeAttention))
        + reduceScatter;
  }

  /** Returns how long a pass waits for ZeRO's transfers of the embedding and the head. */
  double embeddingAndHeadWait() {
    double size = (double) ParameterGroup.embeddingAndHead(job.config()).getFirst().size();
    return (job.stage() == 3 ? allGather(size) : 0)
        + (job.stage() >= 2 ? 2 * reduceScatter(size) : 0);
  }

  /** Returns how long a step waits for the transfers that stages 0 to 2 make once per step. */
  double stepWait() {
    double all = parameters();
    return switch (job.stage()) {
      case 0 -> 2 * reduceScatter(all);
      case 1 -> reduceScatter(all) + allGather(all);
      case 2 -> allGather(all);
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

  private double allGather(double size) {
    return model.allGatherSeconds(size * job.passOptions().dtype().byteSize());
  }

  /** This library's reduce-scatter sends f32 gradients, in four chunks. */
  private double reduceScatter(double size) {
    return published ? allGather(size) : 4 * model.allGatherSeconds(size * Float.BYTES / 4);
  }
}
