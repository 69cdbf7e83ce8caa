package io.github.ulysses4j.transformer.plan;

import io.github.ulysses4j.transformer.model.ModelConfig;
import io.github.ulysses4j.transformer.model.PassOptions;

/** The seconds of a rank's work on its own tokens: all of a pass but attention. */
record DenseWork(DenseRates rates, ModelConfig config, PassOptions passOptions, long tokens) {
  /** Returns the part of a layer's forward pass that comes before attention. */
  double projection() {
    return product(config.hidden(), config.qkvWidth()) + pass(2L * config.hidden()) + rotation();
  }

  /** Returns the part that comes after it, with the copies that the backward pass needs. */
  double mlp() {
    return mlpInputs() + product(config.inner(), config.hidden()) + pass(3L * config.inner());
  }

  private double mlpInputs() {
    return product(config.queryWidth(), config.hidden())
        + product(config.hidden(), 2L * config.inner())
        + pass(4L * config.hidden());
  }

  /** Returns the part of a layer's backward pass that comes before attention's. */
  double mlpBackward() {
    double products =
        product(config.queryWidth(), config.hidden())
            + product(config.hidden(), 2L * config.inner())
            + product(config.inner(), config.hidden());
    return 2 * products
        + pass(6L * config.inner())
        + normBackward()
        + (passOptions.keepsMlp(tokens) ? 0 : mlpInputs())
        + (passOptions.recompute() ? projection() : 0);
  }

  double projectionBackward() {
    return 2 * product(config.hidden(), config.qkvWidth()) + rotation() + normBackward();
  }

  /** Returns what recomputing a whole layer adds to {@link #mlpBackward}, apart from attention. */
  double restOfLayer() {
    return mlp() - mlpInputs();
  }

  /**
   * Returns the embedding, the logits and the loss, both ways. The loss reads each logit thrice.
   */
  double ends() {
    int tile = passOptions.lossTile(config);
    double logits = (double) tokens * config.vocabulary();
    return 3 * product(config.hidden(), config.vocabulary(), tile)
        + rates.fusedSeconds(logits * (3 * Float.BYTES + element()), passOptions.dtype())
        + pass(5L * config.hidden())
        + normBackward();
  }

  private double rotation() {
    long rotated = config.queryWidth() + config.keyWidth();
    return pass((config.has(ModelConfig.Feature.QK_NORM) ? 7 : 2) * rotated);
  }

  /** The norm again, its gradient, the sum of its weight's terms, and the residual's sum. */
  private double normBackward() {
    return pass(10L * config.hidden());
  }

  private double product(long inputs, long outputs) {
    return product(inputs, outputs, passOptions.layerTile());
  }

  /** With few tokens, reading the matrix takes longer than multiplying by it. */
  private double product(long inputs, long outputs, int tile) {
    if (tokens == 0) {
      return 0;
    }
    double tiles = (double) Math.ceilDiv(tokens, tile);
    double rows = (double) tokens / tiles;
    double matrix = (double) inputs * (double) outputs;
    return tiles
        * Math.max(
            rates.matmulSeconds(2 * rows * matrix),
            rates.memorySeconds((matrix + rows * (double) (inputs + outputs)) * element()));
  }

  /** Returns the time to read or write this many elements of each token. */
  private double pass(long elements) {
    return rates.fusedSeconds((double) tokens * (double) elements * element(), passOptions.dtype());
  }

  private int element() {
    return passOptions.dtype().byteSize();
  }
}
