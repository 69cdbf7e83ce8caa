package io.github.ulysses4j.cli.infer;

import io.github.ulysses4j.cli.console.CheckFailedException;
import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.Failures;
import io.github.ulysses4j.cli.console.JsonOutput;
import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.console.ReportFiles;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.cli.ranks.CommonOptions;
import io.github.ulysses4j.cli.ranks.Deployment;
import io.github.ulysses4j.cli.ranks.RankContext;
import io.github.ulysses4j.cli.ranks.RankRunner;
import io.github.ulysses4j.transformer.eval.Evaluation;
import io.github.ulysses4j.transformer.files.ModelFolder;
import io.github.ulysses4j.transformer.generate.GenerationConfig;
import io.github.ulysses4j.transformer.generate.Generator;
import io.github.ulysses4j.transformer.generate.InferenceEngine;
import io.github.ulysses4j.transformer.generate.Penalties;
import io.github.ulysses4j.transformer.generate.Sampler;
import io.github.ulysses4j.transformer.tokenizer.Tokenizer;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** {@code ulysses eval}: runs one task at each length. */
@Command(
    name = "eval",
    header = "Measure a model's quality against the length of its context.",
    description = {
      "",
      "It prints a table, and writes a page with a plot and a JSON file. Replies are greedy. Sizes"
          + " take K, M and G (powers of 1024).",
      ""
    },
    footer = {
      "",
      "Examples:",
      "  ulysses eval --model MODEL --task multikey --lengths 4K,16K,64K",
      "  ulysses eval --model MODEL --task qa --data hotpotqa.jsonl --lengths 2K,8K,32K",
      "  ulysses eval --model MODEL --task loss --data book.txt --lengths 1K,4K,16K,64K"
    })
public final class EvalCommand implements Callable<Integer> {
  private final CommandEnvironment env;

  @Option(
      names = "--model",
      paramLabel = "PATH",
      description = "A Hugging Face folder (default: the built-in model of train, untrained).")
  private @Nullable Path model;

  @Mixin private TaskOptions task;

  @Option(
      names = {"-o", "--output"},
      paramLabel = "PATH",
      description =
          "The page or the JSON file, with the other beside it; or a folder (default: eval.html).")
  private @Nullable String output;

  @Mixin private InferenceOptions options;
  @Mixin private CommonOptions common;

  /** The evaluation and its settings, which only the leader holds. */
  private record LeaderState(
      Evaluation evaluation, Penalties penalties, Set<Integer> endIds, ReportFiles files) {}

  public EvalCommand(CommandEnvironment env) {
    this.env = env;
  }

  @Override
  public Integer call() throws IOException {
    try (var runner = RankRunner.open(env, common, Inference.CPU_RANKS);
        var progress = Progress.start(env);
        var inference = new Inference(options, common, runner.deployment(), progress)) {
      runner
          .call(context -> run(context, inference, runner.deployment(), progress))
          .ifPresent(EvalCommand::requireFinite);
    }
    return Failures.DONE;
  }

  private static void requireFinite(EvalReport report) {
    if (!report.lengthsNotFinite().isEmpty()) {
      throw new CheckFailedException(
          "The loss is not finite at the lengths %s. Check the model's weights for NaN or infinity."
              .formatted(report.lengthsNotFinite()));
    }
  }

  private Optional<EvalReport> run(
      RankContext context, Inference inference, Deployment deployment, Progress progress) {
    ModelFolder folder = Inference.open(context, model);
    try (Tokenizer tokenizer = folder.tokenizer()) {
      Optional<LeaderState> leaderState =
          context.failTogether(
              () ->
                  Optional.ofNullable(context.isLeader() ? leaderState(folder, tokenizer) : null));
      int length =
          context.broadcast(Integer.class, () -> leaderState.orElseThrow().evaluation().longest());
      Optional<Inference.Outcome<EvalReport>> outcome =
          inference.run(
              context,
              folder,
              length,
              task.task == TaskOptions.Task.LOSS,
              engine -> evaluate(engine, leaderState.orElseThrow(), deployment, progress));
      outcome.ifPresent(it -> conclude(it.result(), leaderState.orElseThrow().files()));
      return outcome.map(Inference.Outcome::result);
    }
  }

  private EvalReport evaluate(
      InferenceEngine engine, LeaderState state, Deployment deployment, Progress progress) {
    Evaluation evaluation = state.evaluation();
    var report = new EvalReport(about(deployment), evaluation);
    progress.printAside(() -> evaluation.notices().forEach(env::tell));
    progress.beginBar("evaluating", evaluation.tokens());
    evaluation.run(
        new Generator(engine, state.penalties(), Sampler.greedy(), state.endIds()),
        progress::advance,
        scores -> {
          var lines = report.add(scores);
          if (!common.json) {
            progress.printAside(() -> lines.forEach(env.out()::println));
          }
          write(report, state.files()); // after each length, so a stopped run keeps its scores
        });
    progress.close();
    return report;
  }

  private LeaderState leaderState(ModelFolder folder, Tokenizer tokenizer) {
    ReportFiles files = ReportFiles.at(output, EvalReport.KIND, model);
    task.inputs().forEach(files::checkApart);
    Penalties penalties =
        task.task == TaskOptions.Task.LOSS
            ? Penalties.NONE
            : new GenerationConfig(folder.generationSettings(), folder.endIds()).penalties();
    return new LeaderState(
        task.evaluation(tokenizer, common.seed()), penalties, folder.endIds(), files);
  }

  private Map<String, @Nullable Object> about(Deployment deployment) {
    var json = deployment.json();
    json.put("model", Objects.toString(model, null));
    json.put("task", Text.name(task.task));
    json.put("data", task.data().stream().map(Path::toString).toList());
    json.put("dtype", options.dtype(deployment));
    json.put("int8Cache", options.int8);
    json.put("seed", common.seed());
    return json;
  }

  private void conclude(EvalReport report, ReportFiles files) {
    if (common.json) {
      env.out().println(JsonOutput.format(report.json()));
    }
    env.tell("Wrote %s and %s.".formatted(files.page(), files.dataFile()));
  }

  private static void write(EvalReport report, ReportFiles files) {
    try {
      files.write(report.page(), JsonOutput.format(report.json()) + "\n");
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
