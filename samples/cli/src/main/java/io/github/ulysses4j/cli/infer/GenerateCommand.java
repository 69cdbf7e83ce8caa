package io.github.ulysses4j.cli.infer;

import io.github.ulysses4j.cli.console.BadInputException;
import io.github.ulysses4j.cli.console.Converters;
import io.github.ulysses4j.cli.console.Failures;
import io.github.ulysses4j.cli.console.Host;
import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.ranks.CommonOptions;
import io.github.ulysses4j.cli.ranks.Crew;
import io.github.ulysses4j.cli.ranks.Team;
import io.github.ulysses4j.transformer.data.Tokenizer;
import io.github.ulysses4j.transformer.files.ModelFolder;
import io.github.ulysses4j.transformer.generate.Generator;
import io.github.ulysses4j.transformer.generate.Sampler;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** {@code ulysses generate}: continues one prompt. */
@Command(
    name = "generate",
    sortOptions = false,
    abbreviateSynopsis = true,
    header = "Continue a prompt, with the KV cache split across the ranks.",
    description = {
      "",
      "The text goes to standard output as it comes, and the speed to standard error. Sizes take K,"
          + " M and G (powers of 1024).",
      ""
    },
    footer = {
      "",
      "Examples:",
      "  ulysses generate --model MODEL --prompt 'Once upon a time'",
      "  ulysses generate --model MODEL --prompt-file book.txt --dtype bf16 --int8-cache",
      "  mpirun -n 4 ulysses generate --model MODEL --prompt-ids 1,2,3 --temperature 0.8 --json"
    })
public final class GenerateCommand implements Callable<Integer> {
  private final Host host;

  @Option(
      names = "--model",
      order = 1,
      required = true,
      paramLabel = "PATH",
      description = "A Hugging Face folder, or a config.json for random weights.")
  private Path model;

  @Option(
      names = "--max-tokens",
      order = 5,
      paramLabel = "N",
      converter = Converters.SmallCount.class,
      description = "The most new tokens (default: 256).")
  private int maxTokens = 256;

  @Option(
      names = "--temperature",
      order = 6,
      paramLabel = "T",
      converter = Converters.Real.class,
      description = "Sample at this temperature, by --seed (default: 0, which is greedy).")
  private double temperature;

  @Option(
      names = "--top-p",
      order = 7,
      paramLabel = "P",
      converter = Converters.Real.class,
      description = "Sample from the fewest tokens whose probabilities add up to P (default: 1).")
  private double topP = 1;

  @Option(names = "--ignore-end", order = 8, description = "Go on past the model's end token.")
  private boolean ignoreEnd;

  @Mixin private PromptOptions prompt;
  @Mixin private InferenceOptions options;
  @Mixin private CommonOptions common;

  public GenerateCommand(Host host) {
    this.host = host;
  }

  @Override
  public Integer call() throws IOException {
    try (var crew = Crew.open(host, common);
        var progress = Progress.start(host);
        var inference = new Inference(options, common, crew.deployment(), progress)) {
      var _ =
          crew.call(
              team -> {
                run(
                    team,
                    inference,
                    new GenerateDisplay(host, progress, crew.deployment(), common.json));
                return Optional.empty();
              });
    }
    return Failures.DONE;
  }

  private void run(Team team, Inference inference, GenerateDisplay display) {
    Sampler sampler = team.together(this::sampler);
    ModelFolder folder = Inference.open(team, model);
    Set<Integer> endIds = team.together(() -> ignoreEnd ? Set.of() : folder.endIds());
    try (Tokenizer tokenizer = folder.tokenizer()) {
      boolean hasText = folder.hasTokenizer() || prompt.isText();
      int[] ids =
          team.together(() -> team.isLeader() ? tokens(tokenizer, hasText, display) : new int[0]);
      int length = team.broadcast(Integer.class, () -> ids.length + maxTokens - 1);
      inference
          .run(
              team,
              folder,
              length,
              false,
              engine -> {
                display.begin(ids.length);
                return new Generator(engine, sampler, endIds).generate(ids, maxTokens, display);
              })
          .ifPresent(outcome -> display.end(outcome.result(), outcome.cacheBytes()));
    }
  }

  private int[] tokens(Tokenizer tokenizer, boolean hasText, GenerateDisplay display) {
    int[] ids = prompt.tokens(tokenizer);
    BadInputException.require(
        maxTokens <= Integer.MAX_VALUE - ids.length,
        "--max-tokens is %d, but with the prompt a sequence must stay below 2G tokens. Lower it.",
        maxTokens);
    if (hasText) {
      display.showText(tokenizer, ids, prompt.echo());
    }
    return ids;
  }

  private Sampler sampler() {
    BadInputException.require(
        temperature >= 0 && Double.isFinite(temperature),
        "--temperature is %s, but it must be 0 or more. Give 0 for greedy, or such as 0.8.",
        temperature);
    BadInputException.require(
        topP > 0 && topP <= 1,
        "--top-p is %s, but it must be above 0 and at most 1. Give one such as 0.9.",
        topP);
    BadInputException.require(
        topP == 1 || temperature > 0,
        "--top-p is given, but at a temperature of 0 nothing is sampled. Add --temperature 1.");
    return new Sampler(temperature, topP, common.seed());
  }
}
