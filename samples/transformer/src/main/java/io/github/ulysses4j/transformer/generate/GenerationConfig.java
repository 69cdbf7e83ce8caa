package io.github.ulysses4j.transformer.generate;

import io.github.ulysses4j.transformer.JsonObject;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/**
 * A folder's settings for {@code generate} of {@code transformers}, with its defaults. Each setting
 * that changes which tokens are chosen is honoured or refused. Whether to sample, the temperature
 * and the most tokens are the caller's to choose.
 *
 * @param endIds the tokens that end a text
 */
public record GenerationConfig(JsonObject json, Set<Integer> endIds) {
  private static final int DEFAULT_TOP_K = 50;

  /** The unsupported settings, each with the value at which it has no effect. */
  private static final Map<String, Object> UNSUPPORTED =
      Map.ofEntries(
          Map.entry("num_beams", 1),
          Map.entry("penalty_alpha", 0),
          Map.entry("guidance_scale", 1),
          Map.entry("encoder_repetition_penalty", 1),
          Map.entry("encoder_no_repeat_ngram_size", 0),
          Map.entry("token_healing", false),
          Map.entry("force_bos_token_to_be_generated", false),
          Map.entry("forced_bos_token_id", List.of()),
          Map.entry("forced_eos_token_id", List.of()),
          Map.entry("force_words_ids", List.of()),
          Map.entry("constraints", List.of()),
          Map.entry("sequence_bias", List.of()),
          Map.entry("exponential_decay_length_penalty", List.of()),
          Map.entry("stop_strings", List.of()),
          Map.entry("dola_layers", List.of()),
          Map.entry("watermarking_config", List.of()));

  private static final Map<String, Object> UNSUPPORTED_IN_SAMPLING =
      Map.of("typical_p", 1, "epsilon_cutoff", 0, "eta_cutoff", 0, "top_h", List.of());

  /** Returns the penalties, which apply to greedy decoding and to sampling. */
  public Penalties penalties() {
    refuse(UNSUPPORTED);
    json.check(
        !"quantized".equals(json.get("cache_implementation")),
        "cache_implementation",
        "that cache is not supported. Remove it; --int8-cache is the nearest");
    var banned = new ArrayList<List<Integer>>();
    idsOf("suppress_tokens", json.get("suppress_tokens")).forEach(id -> banned.add(List.of(id)));
    for (Object words : json.has("bad_words_ids") ? json.list("bad_words_ids") : List.of()) {
      List<Integer> run = idsOf("bad_words_ids", words);
      if (run.size() > 1 || !endIds.containsAll(run)) { // an end token alone is never a bad word
        banned.add(run);
      }
    }
    return new Penalties(
        (float) json.positiveFloat("repetition_penalty", 1),
        count("no_repeat_ngram_size", 0),
        json.has("min_new_tokens") ? 0 : count("min_length", 0),
        count("min_new_tokens", 0),
        List.copyOf(banned),
        idsOf("begin_suppress_tokens", json.get("begin_suppress_tokens")));
  }

  /** Returns a sampler. A null {@code topK} or {@code topP} is taken from the file. */
  public Sampler sampler(
      double temperature, @Nullable Integer topK, @Nullable Double topP, long seed) {
    if (temperature == 0) {
      return Sampler.greedy();
    }
    refuse(UNSUPPORTED_IN_SAMPLING);
    return new Sampler(
        temperature,
        topK != null ? topK : count("top_k", DEFAULT_TOP_K),
        topP != null ? topP : fraction("top_p", 1),
        fraction("min_p", 0),
        seed);
  }

  private void refuse(Map<String, Object> neutralValues) {
    new TreeMap<>(neutralValues)
        .forEach(
            (name, neutral) -> {
              Object value = json.get(name);
              boolean isNeutral =
                  (value instanceof Number number && neutral instanceof Integer whole)
                      ? number.doubleValue() == whole
                      : value == null || value.equals(neutral);
              json.check(isNeutral, name, "that way to choose tokens is not supported. Remove it");
            });
  }

  private int count(String name, int fallback) {
    return json.has(name) ? (int) json.integer(name, 0, Integer.MAX_VALUE) : fallback;
  }

  private double fraction(String name, double fallback) {
    double value = json.has(name) ? json.number(name) : fallback;
    json.check(value >= 0 && value <= 1, name, "it must be from 0 to 1");
    return value;
  }

  private List<Integer> idsOf(String name, @Nullable Object value) {

    json.check(value == null || value instanceof List, name, "it must list token ids");
    return json.ids(
        name, value instanceof List<?> all ? all : List.of(), 0, "it must list token ids");
  }
}
