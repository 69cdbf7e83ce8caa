package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.memory.Device;

/**
 * What a rank's passes have in common.
 *
 * @param rank its rank among those that share a sequence
 * @param batch the rows of a pass
 */
public record ModelContext(
    ModelConfig config,
    PassOptions passOptions,
    Device device,
    SequenceParallelAttention attention,
    TokenLayout layout,
    int rank,
    int batch) {

  /** Returns this rank's tokens of one row. */
  public long length() {
    return layout.localLength(rank);
  }

  /** Returns this rank's tokens of a pass. */
  public long tokens() {
    return batch * length();
  }

  /** Returns the shape of a layer's attention. */
  public AttentionShape attentionShape() {
    return passOptions.attentionShape(config, batch);
  }

  /** Returns a batch's mask, narrowed to a layer's window. */
  public AttentionOptions optionsOf(int layer, AttentionOptions mask) {
    return passOptions.options(config.windows().get(layer), layout.length(), mask);
  }

  LocalTokens shard() {
    return new LocalTokens(config, passOptions, device, batch, length());
  }
}
