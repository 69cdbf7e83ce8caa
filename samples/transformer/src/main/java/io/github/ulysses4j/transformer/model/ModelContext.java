package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.memory.Device;

/**
 * What all training passes of a rank share: the model's settings and its attention.
 *
 * @param rank the rank within its sequence-parallel group
 * @param batch the rows of a micro-batch
 */
public record ModelContext(
    ModelConfig config,
    PassOptions passOptions,
    Device device,
    SequenceParallelAttention attention,
    TokenLayout layout,
    int rank,
    int batch) {

  /** Returns how many tokens of one row this rank has. */
  public long length() {
    return layout.localLength(rank);
  }

  /** Returns how many tokens of a micro-batch this rank has. */
  public long tokens() {
    return batch * length();
  }

  public AttentionShape attentionShape() {
    return passOptions.attentionShape(config, batch);
  }

  /** Returns a batch's mask, narrowed to a layer's window. */
  public AttentionOptions optionsOf(int layer, AttentionOptions mask) {
    return passOptions.options(config.windows().get(layer), layout.length(), mask);
  }

  LocalTokens local() {
    return new LocalTokens(config, passOptions, device, batch, length());
  }
}
