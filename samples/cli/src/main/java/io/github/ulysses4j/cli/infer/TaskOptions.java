package io.github.ulysses4j.cli.infer;

import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.eval.Evaluation;
import io.github.ulysses4j.transformer.eval.LossByPosition;
import io.github.ulysses4j.transformer.eval.QuestionAnswering;
import io.github.ulysses4j.transformer.eval.RetrievalTask;
import io.github.ulysses4j.transformer.tasks.GeneratedTask;
import io.github.ulysses4j.transformer.tasks.Haystack;
import io.github.ulysses4j.transformer.tasks.PromptTemplates;
import io.github.ulysses4j.transformer.tokenizer.Tokenizer;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The options of {@code eval} that say what to measure. */
final class TaskOptions {
  private static final int MAX_LENGTH = 1 << 24;
  private static final int MAX_SAMPLES = 1 << 20;
  private static final int GENERATED_SAMPLES = 20;
  private static final int LOSS_WINDOWS = 4;

  enum Task {
    NEEDLE,
    MULTIKEY,
    VARIABLES,
    QA,
    LOSS
  }

  @Option(
      names = "--task",
      paramLabel = "NAME",
      description = "One of needle, multikey, variables, qa, loss (default: needle).")
  Task task = Task.NEEDLE;

  @Option(
      names = "--data",
      arity = "1..*",
      paramLabel = "FILE",
      description =
          "For qa, JSON Lines of LongBench or InfiniteBench. For the others, the haystack or the"
              + " book (default: a built-in text).")
  private @Nullable List<Path> data;

  @Option(
      names = "--lengths",
      split = ",",
      paramLabel = "N",
      description = "Tokens in a sequence (default: 512,1K,2K,4K).")
  private @Nullable List<Integer> lengths;

  @Option(
      names = "--samples",
      paramLabel = "N",
      description = "At each length (default: 20; for qa, all of each file; for loss, up to 4).")
  private @Nullable Integer samples;

  @Option(
      names = "--templates",
      paramLabel = "FILE",
      description = "A JSON file of the prompts' words, in any language (see docs/evaluation.md).")
  private @Nullable Path templates;

  List<Path> data() {
    return Objects.requireNonNullElse(data, List.of());
  }

  List<Path> inputs() {
    return Stream.concat(data().stream(), Stream.ofNullable(templates)).toList();
  }

  /** Reads and checks all of the task's input. */
  Evaluation evaluation(Tokenizer tokenizer, long seed) {
    List<Integer> ascending =
        Objects.requireNonNullElse(lengths, List.of(512, 1024, 2048, 4096)).stream()
            .distinct()
            .sorted()
            .toList();
    Refusal.require(
        !ascending.isEmpty() && ascending.getLast() <= MAX_LENGTH,
        "--lengths is %s, but it needs one length or more, each up to 16M. Give such as 4K,16K.",
        ascending);
    Refusal.require(
        samples(1) <= MAX_SAMPLES, "--samples is %d, but the most is 1M. Lower it.", samples(1));
    Refusal.require(
        task != Task.QA || !data().isEmpty(),
        "--task qa has no questions. Add --data with a file of LongBench or InfiniteBench.");
    Refusal.require(
        task != Task.LOSS || templates == null,
        "--templates is given, but --task loss has no prompts. Leave it out.");
    PromptTemplates promptTemplates =
        templates == null ? PromptTemplates.builtIn() : PromptTemplates.read(templates);
    return switch (task) {
      case QA ->
          new QuestionAnswering(
              data(), promptTemplates, tokenizer, ascending, samples(Integer.MAX_VALUE));
      case LOSS ->
          new LossByPosition(
              Haystack.of(data()).text(), tokenizer, ascending, samples(LOSS_WINDOWS));
      case NEEDLE, MULTIKEY, VARIABLES ->
          new RetrievalTask(
              GeneratedTask.valueOf(task.name()),
              new GeneratedTask.Source(Haystack.of(data()), promptTemplates, tokenizer),
              ascending,
              samples(GENERATED_SAMPLES),
              seed);
    };
  }

  private int samples(int byDefault) {
    return Objects.requireNonNullElse(samples, byDefault);
  }
}
