package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.memory.DType;
import java.util.OptionalInt;

/**
 * How a model's passes are run.
 *
 * @param dtype of the weights in use and the activations: f32 or bf16
 * @param tile the tokens that the MLP and the loss take at a time, if the user chose that
 * @param recompute whether a layer keeps only its input and its attention's output
 * @param deterministic whether attention repeats its bits on a GPU too
 */
public record PassOptions(DType dtype, OptionalInt tile, boolean recompute, boolean deterministic) {
  private static final int USUAL_TILE = 8192;
  private static final int USUAL_LOGITS = 1 << 24;
  private static final int LEAST_LOSS_TILE = 512;

  /** Returns the tokens in a tile of a layer. */
  public int layerTile() {
    return tile.orElse(USUAL_TILE);
  }

  /** Returns the tokens in a tile of the loss. */
  public int lossTile(ModelConfig config) {
    return tile.orElse(Math.clamp(USUAL_LOGITS / config.vocabulary(), LEAST_LOSS_TILE, USUAL_TILE));
  }

  /** Returns the shape of a layer's attention. */
  public AttentionShape attentionShape(ModelConfig config, int batch) {
    return AttentionShape.of(dtype, batch, config.heads(), config.dim())
        .withKvHeads(config.kvHeads());
  }

  /** Returns a mask for rows of this length, narrowed to one of {@link ModelConfig#windows}. */
  public AttentionOptions options(int window, long length, AttentionOptions mask) {
    AttentionOptions options =
        window > 0 && window < length ? mask.withWindow(window - 1L, 0) : mask;
    return deterministic ? options.withDeterministicBackward() : options;
  }

  /** Returns whether gate and up are kept for the backward pass: only if they are one tile. */
  public boolean keepsMlp(long tokens) {
    return !recompute && tokens <= layerTile();
  }
}
