package io.github.ulysses4j.cli.infer;

import io.github.ulysses4j.cli.console.BadInputException;
import io.github.ulysses4j.cli.console.Converters;
import io.github.ulysses4j.transformer.generate.GenerationConfig;
import io.github.ulysses4j.transformer.generate.Penalties;
import io.github.ulysses4j.transformer.generate.Sampler;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The options of {@code generate} that choose each token, over the model's own settings. */
final class SamplingOptions {
  @Option(
      names = "--temperature",
      order = 6,
      paramLabel = "T",
      converter = Converters.Real.class,
      description = "Sample at this temperature, by --seed (default: 0, which is greedy).")
  private double temperature;

  @Option(
      names = "--top-k",
      order = 7,
      paramLabel = "K",
      description = "Sample from the K likeliest tokens; 0 is all (default: the model's, or 50).")
  private @Nullable Integer topK;

  @Option(
      names = "--top-p",
      order = 8,
      paramLabel = "P",
      converter = Converters.Real.class,
      description =
          "Sample from the fewest tokens whose probabilities add up to P (default: the model's, or"
              + " 1).")
  private @Nullable Double topP;

  @Option(
      names = "--repetition-penalty",
      order = 9,
      paramLabel = "R",
      converter = Converters.Real.class,
      description = "Lower the logits of the tokens so far; 1 is off (default: the model's, or 1).")
  private @Nullable Double repetition;

  Penalties penalties(GenerationConfig model) {
    if (repetition == null) {
      return model.penalties();
    }
    float penalty = repetition.floatValue();
    BadInputException.require(
        penalty > 0 && Float.isFinite(penalty),
        "--repetition-penalty is %s, but it must be above 0. Give 1 for none, or such as 1.1.",
        repetition);
    return model.penalties().withRepetition(penalty);
  }

  Sampler sampler(GenerationConfig model, long seed) {
    BadInputException.require(
        temperature >= 0 && Double.isFinite(temperature),
        "--temperature is %s, but it must be 0 or more. Give 0 for greedy, or such as 0.8.",
        temperature);
    BadInputException.require(
        topK == null || topK >= 0,
        "--top-k is %s, but it must be 0 or more. Give 0 for all tokens, or such as 50.",
        String.valueOf(topK));
    BadInputException.require(
        topP == null || (topP > 0 && topP <= 1),
        "--top-p is %s, but it must be above 0 and at most 1. Give one such as 0.9.",
        String.valueOf(topP));
    boolean cutsByCount = topK != null && topK > 0;
    BadInputException.require(
        temperature > 0 || !(cutsByCount || (topP != null && topP < 1)),
        "%s is given, but at a temperature of 0 nothing is sampled. Add --temperature 1.",
        cutsByCount ? "--top-k" : "--top-p");
    return model.sampler(temperature, topK, topP, seed);
  }
}
