package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.memory.DType;
import java.util.OptionalInt;

/**
 * The precision and memory options of the forward and backward passes.
 *
 * @param dtype the type of the activations and of the weights in use: f32 or bf16
 * @param tile how many tokens the MLP and the loss take at a time, if not the default
 * @param recompute whether a layer keeps only its input and its attention's output
 * @param deterministic whether attention's backward pass is reproducible on a GPU too
 */
public record PassOptions(DType dtype, OptionalInt tile, boolean recompute, boolean deterministic) {
  private static final int DEFAULT_TILE = 8192;
  private static final int FEW_LOGITS = 1 << 24;
  private static final int MANY_LOGITS = 1 << 29;
  private static final int MIN_LOSS_TILE = 512;

  /** Returns the tokens in a tile of a layer. */
  public int layerTile() {
    return tile.orElse(DEFAULT_TILE);
  }

  /**
   * Returns the tokens in a tile of the loss.
   *
   * @param trainsOnGpu whether to use larger tiles. Each tile reads and writes the head's whole f32
   *     gradient, which on a GPU takes longer than the product of a small tile
   */
  public int lossTile(ModelConfig config, boolean trainsOnGpu) {
    int tokens =
        trainsOnGpu
            ? MANY_LOGITS / config.vocabulary() / MIN_LOSS_TILE * MIN_LOSS_TILE
            : FEW_LOGITS / config.vocabulary();
    return tile.orElse(Math.clamp(tokens, MIN_LOSS_TILE, DEFAULT_TILE));
  }

  /** Returns the shape of a layer's attention. */
  public AttentionShape attentionShape(ModelConfig config, int batch) {
    return AttentionShape.of(dtype, batch, config.heads(), config.dim())
        .withKvHeads(config.kvHeads());
  }

  /** Adds a layer's sliding window to a mask, if the window is shorter than the rows. */
  public AttentionOptions options(int window, long length, AttentionOptions mask) {
    AttentionOptions options =
        window > 0 && window < length ? mask.withWindow(window - 1L, 0) : mask;
    return deterministic ? options.withDeterministicBackward() : options;
  }

  /** Returns whether gate and up are kept for the backward pass, which needs a single tile. */
  public boolean keepsMlp(long tokens) {
    return !recompute && tokens <= layerTile();
  }
}
