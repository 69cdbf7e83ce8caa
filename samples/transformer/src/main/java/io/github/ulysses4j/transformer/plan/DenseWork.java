package io.github.ulysses4j.transformer.plan;

import io.github.ulysses4j.transformer.model.ModelConfig;
import io.github.ulysses4j.transformer.model.PassOptions;

/** Predicts the seconds that a rank spends on its own tokens: everything but attention. */
record DenseWork(DenseRates rates, ModelConfig config, PassOptions passOptions, long tokens) {
  /** Returns the part of a layer's forward pass that comes before attention. */
  double projection() {
    return matmul(config.hidden(), config.qkvWidth()) + fusedOps(2L * config.hidden()) + rotation();
  }

  /** Returns the part after attention, including the copies saved for the backward pass. */
  double mlp() {
    return mlpInputs() + matmul(config.inner(), config.hidden()) + fusedOps(3L * config.inner());
  }

  private double mlpInputs() {
    return matmul(config.queryWidth(), config.hidden())
        + matmul(config.hidden(), 2L * config.inner())
        + fusedOps(4L * config.hidden());
  }

  /** Returns the part of a layer's backward pass that comes before attention's. */
  double mlpBackward() {
    double matmuls =
        matmul(config.queryWidth(), config.hidden())
            + matmul(config.hidden(), 2L * config.inner())
            + matmul(config.inner(), config.hidden());
    return 2 * matmuls
        + fusedOps(6L * config.inner())
        + normBackward()
        + (passOptions.keepsMlp(tokens) ? 0 : mlpInputs())
        + (passOptions.recompute() ? projection() : 0);
  }

  double projectionBackward() {
    return 2 * matmul(config.hidden(), config.qkvWidth()) + rotation() + normBackward();
  }

  /** Returns what recomputing a whole layer adds to {@link #mlpBackward}, apart from attention. */
  double restOfLayer() {
    return mlp() - mlpInputs();
  }

  /** Covers the embedding, logits and loss, both ways. */
  double embeddingAndHead() {
    boolean gpu = rates.hardware().isGpu();
    int tile = passOptions.lossTile(config, gpu);
    int logitReads = gpu ? 2 : 3;
    double logits = (double) tokens * config.vocabulary();
    return 2 * matmul(config.hidden(), config.vocabulary(), tile, elementBytes())
        + matmul(config.hidden(), config.vocabulary(), tile, 2 * Float.BYTES) // adds to dweight
        + rates.fusedSeconds(
            logits * (logitReads * Float.BYTES + elementBytes()), passOptions.dtype())
        + fusedOps(5L * config.hidden())
        + normBackward();
  }

  private double rotation() {
    long rotated = config.queryWidth() + config.keyWidth();
    return fusedOps((config.has(ModelConfig.Feature.QK_NORM) ? 7 : 2) * rotated);
  }

  /** Covers the recomputed norm, its gradient, the sum for dweight, and the residual addition. */
  private double normBackward() {
    return fusedOps(10L * config.hidden());
  }

  private double matmul(long inputs, long outputs) {
    return matmul(inputs, outputs, passOptions.layerTile(), elementBytes());
  }

  /** With few tokens, reading the matrix takes longer than multiplying by it. */
  private double matmul(long inputs, long outputs, int tile, int bytesPerWeight) {
    if (tokens == 0) {
      return 0;
    }
    double tiles = (double) Math.ceilDiv(tokens, tile);
    double rows = (double) tokens / tiles;
    double matrix = (double) inputs * (double) outputs;
    double bytes = matrix * bytesPerWeight + rows * (double) (inputs + outputs) * elementBytes();
    return tiles * Math.max(rates.matmulSeconds(2 * rows * matrix), rates.memorySeconds(bytes));
  }

  /** Returns the time to read or write this many elements per token. */
  private double fusedOps(long elements) {
    return rates.fusedSeconds(
        (double) tokens * (double) elements * elementBytes(), passOptions.dtype());
  }

  private int elementBytes() {
    return passOptions.dtype().byteSize();
  }
}
