package io.github.ulysses4j.transformer.plan;

import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.model.ModelConfig;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** The sizes of models to plan for: well-known ones by name, and others from their configs. */
public final class ModelCatalog {
  private static final Map<String, Map<String, Object>> KNOWN = known();
  private static final Set<String> FAMILIES = Set.of("llama", "mistral", "qwen2", "qwen3");

  /** The settings that a step's cost depends on. */
  private static final Pattern SIZES =
      Pattern.compile(
          "(vocab|hidden|intermediate)_size|num_(hidden_layers|(attention|key_value)_heads)"
              + "|head_dim|tie_word_embeddings|(use_)?sliding_window|max_window_layers"
              + "|layer_types");

  /** Signs of mixtures of experts, latent attention and state-space layers. */
  private static final Pattern OTHER_COSTS =
      Pattern.compile(".*(expert|moe_|lora_rank|mamba|ssm_).*");

  private ModelCatalog() {}

  private static Map<String, Map<String, Object>> known() {
    var known = new LinkedHashMap<String, Map<String, Object>>();
    known.put("llama-2-7b", sizes("llama", 32, 4096, 11008, 32, 32, 32000));
    known.put("llama-2-13b", sizes("llama", 40, 5120, 13824, 40, 40, 32000));
    known.put("llama-2-70b", sizes("llama", 80, 8192, 28672, 64, 8, 32000));
    known.put("llama-3-8b", sizes("llama", 32, 4096, 14336, 32, 8, 128256));
    known.put("llama-3-70b", sizes("llama", 80, 8192, 28672, 64, 8, 128256));
    known.put("llama-3-405b", sizes("llama", 126, 16384, 53248, 128, 8, 128256));
    known.put("qwen3-8b", sizes("qwen3", 36, 4096, 12288, 32, 8, 151936));
    known.put("qwen3-32b", sizes("qwen3", 64, 5120, 25600, 64, 8, 151936));
    // GPT's MLP is two matrices of 4 x hidden. Three of this width have as many weights and FLOPs.
    known.put("gpt-7b", sizes("llama", 32, 4096, 10923, 32, 32, 50304));
    return known;
  }

  private static Map<String, Object> sizes(
      String type, int layers, int hidden, int inner, int heads, int kvHeads, int vocabulary) {
    return Map.of(
        "model_type", type,
        "num_hidden_layers", layers,
        "hidden_size", hidden,
        "intermediate_size", inner,
        "num_attention_heads", heads,
        "num_key_value_heads", kvHeads,
        "vocab_size", vocabulary);
  }

  /** Returns the names that {@link #named} knows. */
  public static List<String> names() {
    return List.copyOf(KNOWN.keySet());
  }

  /** Finds a model, ignoring case. Llama 1 maps to Llama 2, and 3.1 and 3.3 to Llama 3. */
  public static Optional<ModelConfig> named(String name) {
    String usual =
        name.toLowerCase(Locale.ROOT)
            .replaceFirst("^llama-?3(\\.[13])?-", "llama-3-")
            .replaceFirst("^llama(-?2)?-(7b|13b)$", "llama-2-$2");
    return Optional.ofNullable(KNOWN.get(usual))
        .map(sizes -> ModelConfig.of(new JsonObject(usual, sizes)));
  }

  /**
   * Reads only the sizes from a {@code config.json} or its folder, so settings that training
   * refuses are accepted. A dense model of another family is priced as a Llama, with a notice.
   */
  public static ModelConfig read(Path path, List<String> notices) {
    Path file = Files.isDirectory(path) ? path.resolve("config.json") : path;
    JsonObject whole = JsonObject.read(file);
    JsonObject json = whole.has("text_config") ? whole.object("text_config") : whole;
    for (String name : json.fields().keySet()) {
      json.check(
          !OTHER_COSTS.matcher(name).matches() || !json.has(name),
          name,
          "only dense models with ordinary attention can be planned. Give the sizes of one");
    }
    Map<String, @Nullable Object> sizes = json.fields();
    sizes.keySet().removeIf(SIZES.asMatchPredicate().negate());
    String type = json.has("model_type") ? json.text("model_type") : "llama";
    if (!FAMILIES.contains(type)) {
      notices.add(
          "A %.40s model is priced as a Llama of its sizes: with no window, and three matrices in an MLP."
              .formatted(type));
      sizes.keySet().removeIf(name -> name.contains("window") || name.equals("layer_types"));
      type = "llama";
    }
    sizes.put("model_type", type);
    return ModelConfig.of(new JsonObject(file.toString(), sizes));
  }

  /** Returns the KV cache's bytes for one row. A sliding-window layer holds only its window. */
  public static double cacheBytes(ModelConfig config, long length, int element) {
    double tokens = 0;
    for (int window : config.windows()) {
      tokens += (double) (window > 0 ? Math.min(window, length) : length);
    }
    return tokens * 2 * (double) config.keyWidth() * element;
  }
}
