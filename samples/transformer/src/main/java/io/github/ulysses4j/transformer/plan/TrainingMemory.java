package io.github.ulysses4j.transformer.plan;

import io.github.ulysses4j.transformer.model.ModelConfig;
import io.github.ulysses4j.transformer.model.OffloadStore;
import io.github.ulysses4j.transformer.model.ParameterGroup;
import io.github.ulysses4j.transformer.model.PassOptions;
import java.util.List;

/**
 * A rank's peak use of its device's pool, item by item, in bytes. Small tensors are left out.
 *
 * @param activations what all layers hold when the forward pass ends
 * @param gathered the all-gathered weights and the unsharded gradient of the layers in use
 * @param working what the loss or the last layer's backward pass adds, whichever is more
 * @param offloaded what lives off the device, and so is no part of the total
 */
public record TrainingMemory(
    double weights,
    double gradients,
    double optimizer,
    double activations,
    double gathered,
    double working,
    double offloaded) {

  /**
   * Estimates the memory of a rank that has this many tokens in a micro-batch.
   *
   * @param gpu whether the rank runs on a GPU, where the loss has larger tiles
   * @param kept the bytes that attention keeps per layer between forward and backward
   * @param backward the bytes of attention's backward pass, including its gradients
   */
  public static TrainingMemory of(
      TrainingJob job, boolean gpu, long tokens, double kept, double backward) {
    return new Estimate(job, job.config(), job.passOptions(), tokens).itemise(gpu, kept, backward);
  }

  public double total() {
    return weights + gradients + optimizer + activations + gathered + working;
  }

  /** Returns the bytes of a layer's saved activations. */
  static double savedActivations(TrainingJob job, long tokens) {
    return new Estimate(job, job.config(), job.passOptions(), tokens).savedActivations();
  }

  /** Returns the optimizer's bytes per weight: two moments, and for bf16 a master copy. */
  static int optimizerBytes(PassOptions passOptions) {
    return Float.BYTES * (passOptions.dtype().byteSize() == Float.BYTES ? 2 : 3);
  }

  private record Estimate(
      TrainingJob job, ModelConfig config, PassOptions passOptions, long tokens) {
    TrainingMemory itemise(boolean gpu, double attentionKept, double attentionBackward) {
      int stage = job.stage();
      List<ParameterGroup> ends = ParameterGroup.embeddingAndHead(config);
      double layer = (double) ParameterGroup.layer(config, 0).size();
      double head = (double) ends.getFirst().size();
      double all = (double) ParameterGroup.parameterCount(config);
      double ranks = job.mesh().ranks();
      double optimizer = all * optimizerBytes(passOptions) / (stage >= 1 ? ranks : 1);
      double allSaved = config.layers() * savedActivations();
      double weight = stage == 3 ? elementBytes() : 0;
      double gradient = stage >= 2 ? Float.BYTES : 0;

      double atLoss = weight * (head + layer) + gradient * head;
      double atLayer = (weight * Math.min(2, config.layers()) + gradient) * layer;
      double backward = backward(attentionBackward);
      double loss = loss(gpu);
      boolean peaksAtLoss = atLoss + loss > atLayer + backward;
      double eachLayer = keptMlp() + (passOptions.recompute() ? 0 : projected() + attentionKept);
      double activations =
          rows(tokens, config.hidden())
              + config.layers() * eachLayer
              + (job.offload() ? 0 : allSaved);
      double gathered = peaksAtLoss ? atLoss : atLayer;
      double working = peaksAtLoss ? loss : backward;
      double update = job.offload() ? update(Math.max(head, layer) / (stage >= 1 ? ranks : 1)) : 0;
      boolean peaksAtUpdate = update > activations + gathered + working;
      return new TrainingMemory(
          all * elementBytes() / (stage == 3 ? ranks : 1),
          all * Float.BYTES / (stage >= 2 ? ranks : 1),
          job.offload() ? 0 : optimizer,
          peaksAtUpdate ? 0 : activations,
          peaksAtUpdate ? 0 : gathered,
          peaksAtUpdate ? update : working,
          job.offload() ? optimizer + allSaved : 0);
    }

    /** Returns the bytes of the chunk of offloaded state that the optimizer copies in. */
    private double update(double largestShard) {
      return Math.min(largestShard, (double) OffloadStore.CHUNK_ELEMENTS)
          * optimizerBytes(passOptions);
    }

    private double loss(boolean gpu) {
      long tile = Math.min(tokens, passOptions.lossTile(config, gpu));
      double logit = Float.BYTES + (elementBytes() == Float.BYTES ? 0 : elementBytes());
      return (double) tile * config.vocabulary() * logit + rows(tile, 2L * config.hidden());
    }

    /** What the last layer's backward pass adds: at its MLP, or at its attention. */
    private double backward(double attentionBackward) {
      long tile = Math.min(tokens, passOptions.layerTile());
      double mlp =
          rows(tile, (long) config.inner() + config.hidden())
              + (keptMlp() > 0 ? 0 : rows(tile, 2L * config.inner() + config.hidden()));
      double attention =
          attentionBackward - keptMlp() + (passOptions.recompute() ? projected() : 0);
      return (job.offload() ? savedActivations() : 0)
          + rows(tokens, config.queryWidth())
          + Math.max(mlp, attention);
    }

    double savedActivations() {
      return rows(tokens, config.hidden() + config.queryWidth())
          + (double) tokens * config.heads() * Float.BYTES;
    }

    private double projected() {
      boolean raw = config.has(ModelConfig.Feature.QK_NORM);
      return rows(tokens, config.qkvWidth() + (raw ? config.queryWidth() + config.keyWidth() : 0));
    }

    private double keptMlp() {
      return passOptions.keepsMlp(tokens) ? rows(tokens, config.hidden() + 2L * config.inner()) : 0;
    }

    private double rows(long count, long width) {
      return (double) count * (double) width * elementBytes();
    }

    private int elementBytes() {
      return passOptions.dtype().byteSize();
    }
  }
}
