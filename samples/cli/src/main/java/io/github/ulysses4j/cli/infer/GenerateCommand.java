package io.github.ulysses4j.cli.infer;

import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.Failures;
import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.ranks.CommonOptions;
import io.github.ulysses4j.cli.ranks.RankContext;
import io.github.ulysses4j.cli.ranks.RankRunner;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.files.ModelFolder;
import io.github.ulysses4j.transformer.generate.GenerationConfig;
import io.github.ulysses4j.transformer.generate.Generator;
import io.github.ulysses4j.transformer.generate.Penalties;
import io.github.ulysses4j.transformer.generate.Sampler;
import io.github.ulysses4j.transformer.tokenizer.Tokenizer;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Set;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** {@code ulysses generate}: continues one prompt. */
@Command(
    name = "generate",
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
  private final CommandEnvironment env;

  @Option(
      names = "--model",
      required = true,
      paramLabel = "PATH",
      description = "A Hugging Face folder, or a config.json for random weights.")
  private Path model;

  @Mixin private PromptOptions prompt;

  @Option(
      names = "--max-tokens",
      paramLabel = "N",
      description = "The most new tokens (default: 256).")
  private int maxTokens = 256;

  @Mixin private SamplingOptions sampling;

  @Option(names = "--ignore-end", description = "Go on past the model's end token.")
  private boolean ignoreEnd;

  @Mixin private InferenceOptions options;
  @Mixin private CommonOptions common;

  public GenerateCommand(CommandEnvironment env) {
    this.env = env;
  }

  @Override
  public Integer call() throws IOException {
    try (var runner = RankRunner.open(env, common, Inference.CPU_RANKS);
        var progress = Progress.start(env);
        var inference = new Inference(options, common, runner.deployment(), progress)) {
      var display = new GenerateDisplay(env, progress, runner.deployment(), common.json);
      runner.run(context -> run(context, inference, display));
    }
    return Failures.DONE;
  }

  private void run(RankContext context, Inference inference, GenerateDisplay display) {
    ModelFolder folder = Inference.open(context, model);
    var settings = new GenerationConfig(folder.generationSettings(), folder.endIds());
    Sampler sampler = context.failTogether(() -> sampling.sampler(settings, common.seed()));
    Penalties penalties = context.failTogether(() -> sampling.penalties(settings));
    Set<Integer> endIds = ignoreEnd ? Set.of() : folder.endIds();
    try (Tokenizer tokenizer = folder.tokenizer()) {
      boolean hasText = folder.hasTokenizer() || prompt.isText();
      int[] ids =
          context.failTogether(
              () -> context.isLeader() ? tokens(tokenizer, hasText, display) : new int[0]);
      int length = context.broadcast(Integer.class, () -> ids.length + maxTokens - 1);
      inference
          .run(
              context,
              folder,
              length,
              false,
              engine -> {
                display.begin(ids.length);
                return new Generator(engine, penalties, sampler, endIds)
                    .generate(ids, maxTokens, display);
              })
          .ifPresent(outcome -> display.end(outcome.result(), outcome.cacheBytes()));
    }
  }

  private int[] tokens(Tokenizer tokenizer, boolean hasText, GenerateDisplay display) {
    int[] ids = prompt.tokens(tokenizer);
    Refusal.require(
        maxTokens <= Integer.MAX_VALUE - ids.length,
        "--max-tokens is %d, but with the prompt a sequence must stay below 2G tokens. Lower it.",
        maxTokens);
    if (hasText) {
      display.showText(tokenizer, ids, prompt.echo());
    }
    return ids;
  }
}
