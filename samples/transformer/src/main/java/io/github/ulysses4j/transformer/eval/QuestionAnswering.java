package io.github.ulysses4j.transformer.eval;

import static io.github.ulysses4j.transformer.Refusal.require;

import io.github.ulysses4j.transformer.data.JsonLinesFile;
import io.github.ulysses4j.transformer.generate.Generator;
import io.github.ulysses4j.transformer.tasks.PromptTemplates;
import io.github.ulysses4j.transformer.tokenizer.Tokenizer;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.IntConsumer;
import java.util.stream.IntStream;

/**
 * Questions about long texts. A prompt that exceeds a length is truncated in the middle, as in
 * LongBench and ∞Bench, so the scores show how much a longer context helps.
 */
public final class QuestionAnswering implements Evaluation {
  private final Tokenizer tokenizer;
  private final List<Integer> lengths;
  private final List<Prompted> questions = new ArrayList<>();

  /** A question without its context, and the tokens of its prompt, cut to the longest length. */
  @SuppressWarnings("ArrayRecordComponent")
  private record Prompted(BenchmarkQuestion question, int[] prompt) {}

  /** Reads the first {@code samples} questions of each file. */
  public QuestionAnswering(
      List<Path> files,
      PromptTemplates templates,
      Tokenizer tokenizer,
      List<Integer> lengths,
      int samples) {
    this.tokenizer = tokenizer;
    this.lengths = lengths;
    for (Path file : files) {
      String name = String.valueOf(file.getFileName()).replaceFirst("\\.[^.]*$", "");
      int before = questions.size();
      JsonLinesFile.forEach(
          file,
          samples,
          (where, json) -> add(BenchmarkQuestion.of(json, name, where), templates, where));
      require(
          questions.size() > before,
          "There is no question in %s. Name a file that has some.",
          file);
    }
  }

  private void add(BenchmarkQuestion question, PromptTemplates templates, String where) {
    int frame = tokenizer.encodePrompt(question.prompt(templates, ""), where).length;
    int[] prompt = tokenizer.encodePrompt(question.prompt(templates, question.context()), where);
    require(
        Math.min(2L * frame, prompt.length) <= lengths.getFirst(),
        "The length %d is too short for %s, whose question has %d tokens and would be cut."
            + " Give at least twice that.",
        lengths.getFirst(),
        where,
        frame);
    questions.add(new Prompted(question.withoutContext(), cut(prompt, lengths.getLast())));
  }

  static int[] cut(int[] ids, int length) {
    if (ids.length <= length) {
      return ids;
    }
    int tail = ids.length - (length - length / 2);
    return IntStream.concat(Arrays.stream(ids, 0, length / 2), Arrays.stream(ids, tail, ids.length))
        .toArray();
  }

  @Override
  public String metric() {
    List<String> kinds =
        questions.stream()
            .map(it -> it.question().metric().isF1() ? "f1" : "accuracy")
            .distinct()
            .sorted(Comparator.reverseOrder())
            .toList();
    return String.join(" or ", kinds);
  }

  @Override
  public double chance() {
    return questions.stream()
        .map(it -> it.question().choices())
        .mapToDouble(choices -> choices.isEmpty() ? 0 : 1.0 / choices.size())
        .average()
        .orElseThrow();
  }

  @Override
  public List<String> notices() {
    var notices = new ArrayList<String>();
    for (int length : lengths) {
      long shorter = questions.stream().filter(it -> it.prompt().length < length).count();
      if (2 * shorter > questions.size()) {
        notices.add(
            "%d of the %d prompts are shorter than %d tokens, so that score says little of that length."
                .formatted(shorter, questions.size(), length));
      }
    }
    return notices;
  }

  @Override
  public int longest() {
    return questions.stream()
        .mapToInt(it -> it.prompt().length + it.question().replyTokens())
        .max()
        .orElseThrow();
  }

  @Override
  public double tokens() {
    double tokens = 0;
    for (Prompted asked : questions) {
      for (int i = 0; i < lengths.size() && isNew(asked, i); i++) {
        tokens += Math.min(lengths.get(i), asked.prompt().length);
      }
    }
    return tokens;
  }

  /** Returns false if the prompt already fitted the previous length, so its score is reused. */
  private boolean isNew(Prompted asked, int length) {
    return length == 0 || asked.prompt().length > lengths.get(length - 1);
  }

  @Override
  public void run(Generator generator, IntConsumer progress, Consumer<List<Score>> results) {
    double[] scores = new double[questions.size()];
    for (int i = 0; i < lengths.size(); i++) {
      var accumulator = new ScoreAccumulator(lengths.get(i));
      for (int n = 0; n < scores.length; n++) {
        BenchmarkQuestion question = questions.get(n).question();
        if (isNew(questions.get(n), i)) {
          int[] prompt = cut(questions.get(n).prompt(), lengths.get(i));
          String reply = generator.firstLine(prompt, question.replyTokens(), tokenizer, progress);
          scores[n] = question.score(reply);
        }
        accumulator.add(question.set(), scores[n]);
      }
      results.accept(accumulator.scores());
    }
  }
}
