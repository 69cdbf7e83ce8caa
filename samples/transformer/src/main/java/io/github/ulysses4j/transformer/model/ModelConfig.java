package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.transformer.JsonObject;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * A model of the Llama family, as {@code config.json} describes it.
 *
 * @param inner the MLP's width
 * @param windows each layer's sliding window, counting the query itself, or 0 for full attention
 * @param padId the token whose embedding gets no gradient from being looked up, or -1
 * @param trainedLength {@code max_position_embeddings}, which limits nothing here
 * @param json the settings to save with the weights
 */
public record ModelConfig(
    int vocabulary,
    int hidden,
    int inner,
    int heads,
    int kvHeads,
    int dim,
    List<Integer> windows,
    float eps,
    RotaryEmbedding rotary,
    Set<Feature> features,
    double initialDeviation,
    int padId,
    long trainedLength,
    Map<String, @Nullable Object> json) {

  /** What only some models of the family have. */
  public enum Feature {
    QKV_BIAS,
    OUTPUT_BIAS,
    MLP_BIAS,
    QK_NORM,
    TIED_EMBEDDINGS
  }

  /** Reads a config of {@code transformers} 4 or 5, and refuses unsupported settings. */
  public static ModelConfig of(JsonObject json) {
    return new ConfigReader(json).read();
  }

  /** Refuses a setting that has no effect on inference, but that training would have to honour. */
  public void requireTrainable() {
    var settings = new JsonObject("the model's config", json);
    String name = "attention_dropout";
    settings.check(
        !settings.has(name) || settings.number(name) == 0,
        name,
        "the model trains without dropout. Set it to 0");
  }

  public int layers() {
    return windows.size();
  }

  public boolean has(Feature feature) {
    return features.contains(feature);
  }

  /** Returns the width of q, and of the attention's output. */
  public long queryWidth() {
    return (long) heads * dim;
  }

  /** Returns the width of k, and of v. */
  public long keyWidth() {
    return (long) kvHeads * dim;
  }

  /** Returns the width of q, k and v side by side. */
  public long qkvWidth() {
    return queryWidth() + 2 * keyWidth();
  }
}
