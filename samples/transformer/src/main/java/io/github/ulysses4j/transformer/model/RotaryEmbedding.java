package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.kernels.Kernels;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/**
 * Rotary position embeddings (RoPE), after any scaling for longer contexts.
 *
 * @param frequencies in radians per position, for each pair of a head's columns
 * @param scale YaRN's factor on q and on k, or 1
 */
public record RotaryEmbedding(List<Double> frequencies, float scale) {
  /** Reads {@code rope_parameters}, or the older {@code rope_theta} and {@code rope_scaling}. */
  static RotaryEmbedding of(JsonObject config, int dim, long trainedLength) {
    JsonObject rope = new JsonObject("the config", Map.of());
    for (String name : List.of("rope_parameters", "rope_scaling")) {
      if (config.has(name)) {
        config.check(
            rope.fields().isEmpty() || rope.fields().equals(config.get(name)),
            name,
            "rope_parameters is there too, and differs. Put all of it in rope_parameters");
        rope = config.object(name);
      }
    }
    double outer = config.positive("rope_theta", 10000);
    double theta = rope.positive("rope_theta", outer);
    config.check(
        !config.has("rope_theta") || theta == outer,
        "rope_theta",
        "the rotary parameters give %s. Keep one of the two".formatted(theta));
    (rope.has("rope_theta") ? rope : config).check(theta > 1, "rope_theta", "it must be above 1");
    for (JsonObject place : List.of(config, rope)) {
      String name = "partial_rotary_factor";
      place.check(place.positive(name, 1) == 1, name, "only 1 is supported");
    }

    double[] plain = new double[dim / 2];
    Arrays.setAll(plain, pair -> Math.pow(theta, -2.0 * pair / dim));
    String older = rope.has("type") ? rope.text("type") : "default";
    String type = rope.has("rope_type") ? rope.text("rope_type") : older;
    String length = "original_max_position_embeddings";
    double original = config.positive(length, rope.positive(length, (double) trainedLength));
    RotaryEmbedding rotary =
        switch (type) {
          case "default" -> blend(plain, 1, _ -> 1, 1);
          case "linear" -> blend(plain, factorOf(rope), _ -> 0, 1);
          case "llama3" -> llama3(rope, plain, original);
          case "yarn" -> yarn(rope, plain, theta, original);
          default ->
              throw rope.refusal(
                  rope.has("rope_type") ? "rope_type" : "type",
                  "only default, linear, llama3 and yarn are supported");
        };
    rope.check(
        rotary.frequencies.stream().allMatch(Double::isFinite),
        length,
        "with the other settings it gives no frequencies. Check them");
    for (String name : rope.unreadFields()) {
      rope.check(
          name.equals("finetuned"), name, "the type " + type + " has no such setting. Remove it");
    }
    return rotary;
  }

  /** Returns the frequencies as {@link Kernels#rotate} takes them. */
  Tensor ropeFrequencies() {
    long[] ropeFrequencies =
        frequencies.stream().mapToLong(radians -> Math.round(radians / Math.PI * 0x1p63)).toArray();
    return Tensor.wrap(MemorySegment.ofArray(ropeFrequencies), DType.I64, ropeFrequencies.length);
  }

  private interface Share {
    /** Returns the weight of a pair's unscaled frequency, before it is clamped to [0, 1]. */
    double kept(int pair);
  }

  /** Every type of scaling interpolates each frequency f between f and f / factor. */
  private static RotaryEmbedding blend(double[] plain, double factor, Share share, double scale) {
    var frequencies = new ArrayList<Double>();
    for (int pair = 0; pair < plain.length; pair++) {
      double kept = Math.clamp(share.kept(pair), 0, 1);
      frequencies.add(plain[pair] * (kept + (1 - kept) / factor));
    }
    return new RotaryEmbedding(List.copyOf(frequencies), (float) scale);
  }

  private static double factorOf(JsonObject rope) {
    double factor = rope.number("factor");
    rope.check(factor >= 1, "factor", "it must be at least 1");
    return factor;
  }

  /** Keeps the frequencies that rotate often in the original length, and scales the slow ones. */
  private static RotaryEmbedding llama3(JsonObject rope, double[] plain, double original) {
    double few = rope.number("low_freq_factor");
    double many = rope.number("high_freq_factor");
    rope.check(many > few, "high_freq_factor", "it must be above low_freq_factor");
    Share share = pair -> (original * plain[pair] / Math.TAU - few) / (many - few);
    return blend(plain, factorOf(rope), share, 1);
  }

  /** As llama3, but the blend is linear in the pair's index, and q and k are scaled up. */
  private static RotaryEmbedding yarn(
      JsonObject rope, double[] plain, double theta, double original) {
    double factor = factorOf(rope);
    double pairsPerLog = plain.length / Math.log(theta);
    double fast = pairsPerLog * Math.log(original / (Math.TAU * rope.positive("beta_fast", 32)));
    double slow = pairsPerLog * Math.log(original / (Math.TAU * rope.positive("beta_slow", 1)));
    boolean whole = rope.flag("truncate", true);
    double first = Math.max(whole ? Math.floor(fast) : fast, 0);
    double last = Math.min(whole ? Math.ceil(slow) : slow, 2.0 * plain.length - 1);
    double span = first == last ? 0.001 : last - first;

    double gain = 0.1 * Math.log(factor);
    double above = rope.has("mscale") ? rope.number("mscale") : 0;
    double below = rope.has("mscale_all_dim") ? rope.number("mscale_all_dim") : 0;
    double usual = above != 0 && below != 0 ? (1 + gain * above) / (1 + gain * below) : 1 + gain;
    return blend(
        plain,
        factor,
        pair -> 1 - (pair - first) / span,
        rope.positiveFloat("attention_factor", usual));
  }
}
