package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.model.ModelConfig.Feature;
import java.util.Arrays;
import java.util.Collections;
import java.util.EnumSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Reads {@code config.json}, with the defaults that {@code transformers} gives each model type. */
final class ConfigReader {
  private static final int MAX_WIDTH = 1 << 22;
  private static final int MAX_LAYERS = 4096;
  private static final int MAX_DIM = 256;

  /**
   * Settings that need arithmetic that this model lacks. They are refused unless false or 0. Other
   * unread settings have no effect in {@code transformers} either.
   */
  private static final Pattern UNSUPPORTED =
      Pattern.compile(
          "(quantization|compression|per_layer)_config|configuration_files|attention_chunk_size"
              + "|num_kv_shared_layers|is_encoder_decoder|add_cross_attention|rope_interleaved"
              + "|use_mrope|no_rope_\\w+|clip_qkv|scale_(emb|depth)|query_pre_attn_scalar"
              + "|\\w*(experts|softcap|alibi|multiplier|qk_norm|logits?_scal)\\w*");

  private enum Family {
    LLAMA("Llama", 0, 2048),
    MISTRAL("Mistral", 8, 131072),
    QWEN2("Qwen2", 32, 32768),
    QWEN3("Qwen3", 32, 32768);

    final String architecture;
    final int kvHeads;
    final int length;

    Family(String name, int kvHeads, int length) {
      this.architecture = name + "ForCausalLM";
      this.kvHeads = kvHeads;
      this.length = length;
    }

    String type() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

  private final JsonObject json;
  private final Family family;

  ConfigReader(JsonObject json) {
    this.json = json;
    String type = json.text("model_type");
    family =
        Arrays.stream(Family.values())
            .filter(each -> each.type().equals(type))
            .findFirst()
            .orElseThrow(
                () ->
                    json.refusal(
                        "model_type", "only llama, mistral, qwen2 and qwen3 are supported"));
  }

  ModelConfig read() {
    int vocabulary = size("vocab_size", MAX_WIDTH);
    int hidden = size("hidden_size", MAX_WIDTH);
    int heads = size("num_attention_heads", MAX_WIDTH / MAX_DIM);
    int kvHeads = kvHeads(heads);
    int dim = dim(hidden, heads);
    long length =
        json.has("max_position_embeddings")
            ? json.integer("max_position_embeddings", 1, Long.MAX_VALUE)
            : family.length;

    Map<String, @Nullable Object> saved = json.fields();
    saved.put("architectures", List.of(family.architecture));
    saved.put("num_key_value_heads", kvHeads);
    var config =
        new ModelConfig(
            vocabulary,
            hidden,
            size("intermediate_size", MAX_WIDTH),
            heads,
            kvHeads,
            dim,
            windows(size("num_hidden_layers", MAX_LAYERS)),
            (float) json.positiveFloat("rms_norm_eps", 1e-6),
            RotaryEmbedding.of(json, dim, length),
            features(),
            json.positiveFloat("initializer_range", 0.02),
            json.has("pad_token_id")
                ? Math.floorMod(
                    json.integer("pad_token_id", -vocabulary, vocabulary - 1), vocabulary)
                : -1,
            length,
            Collections.unmodifiableMap(saved));
    refuseTheRest();
    return config;
  }

  private int size(String name, int max) {
    return (int) json.integer(name, 1, max);
  }

  private int kvHeads(int heads) {
    String name = "num_key_value_heads";
    if (!json.has(name)) {
      boolean fits = family.kvHeads > 0 && heads % family.kvHeads == 0 && !json.mentions(name);
      return fits ? family.kvHeads : heads;
    }
    int kvHeads = size(name, MAX_WIDTH);
    json.check(heads % kvHeads == 0, name, "it must divide num_attention_heads, which is " + heads);
    return kvHeads;
  }

  private int dim(int hidden, int heads) {
    if (json.has("head_dim")) {
      int dim = size("head_dim", MAX_DIM);
      json.check(dim % 2 == 0, "head_dim", "rotary positions need an even one");
      return dim;
    }
    if (family == Family.QWEN3) {
      return 128;
    }
    json.check(
        hidden % (2 * heads) == 0 && hidden / heads <= MAX_DIM,
        "hidden_size",
        "each of the %d heads needs an even share of at most %d. Change it, or set head_dim"
            .formatted(heads, MAX_DIM));
    return hidden / heads;
  }

  private List<Integer> windows(int layers) {
    String name = "sliding_window";
    boolean qwen = family == Family.QWEN2 || family == Family.QWEN3;
    json.check(
        family != Family.LLAMA || !json.has(name),
        name,
        "a llama has no window. Set model_type to mistral, which is a llama with one");
    boolean slides = qwen ? json.flag("use_sliding_window", false) : family == Family.MISTRAL;
    int window =
        !slides
            ? 0
            : json.has(name) ? size(name, Integer.MAX_VALUE) : json.mentions(name) ? 0 : 4096;
    long full =
        !qwen
            ? 0
            : json.has("max_window_layers") ? json.integer("max_window_layers", 0, MAX_LAYERS) : 28;
    List<Integer> usual = IntStream.range(0, layers).mapToObj(i -> i < full ? 0 : window).toList();
    if (!json.has("layer_types")) {
      return usual;
    }
    List<Integer> listed =
        json.list("layer_types").stream().map(type -> windowOf(type, window)).toList();
    json.check(listed.size() == layers, "layer_types", "it needs one entry for each of the layers");
    return listed;
  }

  private int windowOf(@Nullable Object layerType, int window) {
    boolean slides = "sliding_attention".equals(layerType) && window > 0;
    json.check(
        slides || "full_attention".equals(layerType),
        "layer_types",
        "only full_attention, and sliding_attention with a window in use, are supported");
    return slides ? window : 0;
  }

  private Set<Feature> features() {
    Set<Feature> features = EnumSet.noneOf(Feature.class);
    if (family == Family.QWEN2) {
      features.add(Feature.QKV_BIAS);
    } else if (family != Family.MISTRAL && json.flag("attention_bias", false)) {
      features.addAll(EnumSet.of(Feature.QKV_BIAS, Feature.OUTPUT_BIAS));
    }
    if (family == Family.LLAMA && json.flag("mlp_bias", false)) {
      features.add(Feature.MLP_BIAS);
    }
    if (family == Family.QWEN3) {
      features.add(Feature.QK_NORM);
    }
    if (json.flag("tie_word_embeddings", false)) {
      features.add(Feature.TIED_EMBEDDINGS);
    }
    return Set.copyOf(features);
  }

  private void refuseTheRest() {
    json.check(
        !json.has("hidden_act") || Set.of("silu", "swish").contains(json.text("hidden_act")),
        "hidden_act",
        "only silu is supported");
    json.check(
        !json.has("architectures")
            || json.list("architectures").stream()
                .allMatch(name -> String.valueOf(name).matches("(?i).*(ForCausalLM|Model)")),
        "architectures",
        "only %s is supported for this model_type".formatted(family.architecture));
    json.check(json.flag("is_causal", true), "is_causal", "the model is causal. Remove it");
    json.check(json.flag("use_rope", true), "use_rope", "positions are always rotary. Remove it");
    for (String name : json.unreadFields()) {
      json.check(
          !UNSUPPORTED.matcher(name).matches()
              || String.valueOf(json.get(name)).matches("false|0(\\.0+)?"),
          name,
          "that setting is not supported for %s. If it changes nothing, remove it"
              .formatted(family.type()));
    }
  }
}
