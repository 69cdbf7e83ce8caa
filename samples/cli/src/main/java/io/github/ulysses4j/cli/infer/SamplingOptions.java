package io.github.ulysses4j.cli.infer;

import io.github.ulysses4j.cli.console.Converters;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.generate.GenerationConfig;
import io.github.ulysses4j.transformer.generate.Penalties;
import io.github.ulysses4j.transformer.generate.Sampler;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The sampling options of {@code generate}, which override the model's generation config. */
final class SamplingOptions {
  @Option(
      names = "--temperature",
      paramLabel = "T",
      description = "Sample at this temperature, by --seed (default: 0, which is greedy).")
  private double temperature;

  @Option(
      names = "--top-k",
      converter = Converters.AnyInt.class,
      paramLabel = "K",
      description = "Sample from the K likeliest tokens; 0 is all (default: the model's, or 50).")
  private @Nullable Integer topK;

  @Option(
      names = "--top-p",
      paramLabel = "P",
      description =
          "Sample from the fewest tokens whose probabilities add up to P (default: the model's, or"
              + " 1).")
  private @Nullable Double topP;

  @Option(
      names = "--repetition-penalty",
      paramLabel = "R",
      description = "Lower the logits of the tokens so far; 1 is off (default: the model's, or 1).")
  private @Nullable Double repetition;

  Penalties penalties(GenerationConfig model) {
    if (repetition == null) {
      return model.penalties();
    }
    float penalty = repetition.floatValue();
    Refusal.require(
        penalty > 0 && Float.isFinite(penalty),
        "--repetition-penalty is %s, but it must be above 0. Give 1 for none, or such as 1.1.",
        repetition);
    return model.penalties().withRepetition(penalty);
  }

  Sampler sampler(GenerationConfig model, long seed) {
    Refusal.require(
        temperature >= 0 && Double.isFinite(temperature),
        "--temperature is %s, but it must be 0 or more. Give 0 for greedy, or such as 0.8.",
        temperature);
    Refusal.require(
        topK == null || topK >= 0,
        "--top-k is %s, but it must be 0 or more. Give 0 for all tokens, or such as 50.",
        topK);
    Refusal.require(
        topP == null || (topP > 0 && topP <= 1),
        "--top-p is %s, but it must be above 0 and at most 1. Give one such as 0.9.",
        topP);
    boolean cutsByCount = topK != null && topK > 0;
    Refusal.require(
        temperature > 0 || !(cutsByCount || (topP != null && topP < 1)),
        "%s is given, but at a temperature of 0 nothing is sampled. Add --temperature 1.",
        cutsByCount ? "--top-k" : "--top-p");
    return model.sampler(temperature, topK, topP, seed);
  }
}
