package io.github.ulysses4j.transformer.plan;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.transformer.model.ModelConfig;
import io.github.ulysses4j.transformer.model.PassOptions;

/**
 * The parts of a training job that decide its cost. Each row counts as one document.
 *
 * @param offload whether saved activations and the optimizer live off the device
 */
public record TrainingJob(
    ModelConfig config, long seq, Mesh mesh, PassOptions passOptions, int zero, boolean offload) {
  /**
   * How a step's rows are divided among the ranks.
   *
   * @param ranks the total over all data groups
   * @param batch the rows of one data group's micro-batch
   * @param accumulate the micro-batches of a step (gradient accumulation)
   */
  public record Mesh(int ranks, int dataParallel, int batch, int accumulate) {
    /** Returns the size of a sequence-parallel group. */
    public int group() {
      return ranks / dataParallel;
    }

    /** Returns the rows of a step. */
    public long rows() {
      return (long) dataParallel * batch * accumulate;
    }
  }

  public TrainingJob withSeq(long length) {
    return new TrainingJob(config, length, mesh, passOptions, zero, offload);
  }

  public TrainingJob withMesh(Mesh other) {
    return new TrainingJob(config, seq, other, passOptions, zero, offload);
  }

  /** Returns this job with recomputation, and with offload or without. */
  public TrainingJob recomputing(boolean offloaded) {
    var saving =
        new PassOptions(passOptions.dtype(), passOptions.tile(), true, passOptions.deterministic());
    return new TrainingJob(config, seq, mesh, saving, zero, offloaded);
  }

  public AttentionShape attentionShape() {
    return passOptions.attentionShape(config, mesh.batch());
  }

  /** Returns the mask of the layer with the shortest window, which the fewest schemes support. */
  public AttentionOptions strictestOptions() {
    return options(config.windows().stream().filter(w -> w > 0).min(Integer::compare).orElse(0));
  }

  AttentionOptions options(int window) {
    return passOptions.options(window, seq, AttentionOptions.causal());
  }

  /** Returns the ZeRO stage in effect, which is 0 on a single rank. */
  int stage() {
    return mesh.ranks() == 1 ? 0 : zero;
  }

  /** Returns the tokens of a pass on the rank that has the most. */
  long tokens(Scheme scheme) {
    TokenLayout layout = scheme.layout(seq, mesh.group());
    return mesh.batch() * Math.max(layout.localLength(0), layout.localLength(mesh.group() - 1));
  }
}
