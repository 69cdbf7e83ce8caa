package io.github.ulysses4j.transformer.eval;

import static io.github.ulysses4j.transformer.Refusal.require;

import io.github.ulysses4j.transformer.generate.Generator;
import io.github.ulysses4j.transformer.tasks.GeneratedTask;
import io.github.ulysses4j.transformer.tasks.GeneratedTask.Sample;
import java.util.List;
import java.util.Locale;
import java.util.function.Consumer;
import java.util.function.IntConsumer;

/**
 * Scores a {@link GeneratedTask}. As in RULER, a sample's score is the fraction of its answers that
 * the reply contains, ignoring case. All lengths use the same needles and questions.
 */
public record RetrievalTask(
    GeneratedTask task, GeneratedTask.Source source, List<Integer> lengths, int samples, long seed)
    implements Evaluation {
  private static final int DEPTHS = 5;

  /** A reply may be this many tokens longer than the shortest correct one. */
  private static final int SLACK = 24;

  /** Refuses a length that leaves no room for the task's own sentences. */
  public RetrievalTask {
    int min = 0;
    for (int i = 0; i < samples; i++) {
      Sample bare = task.sample(source, 0, 0, seedOf(seed, i));
      min = Math.max(min, bare.prompt().length + bare.reply().length);
    }
    require(
        lengths.getFirst() >= min,
        "The length %d is too short: a sample of %s has up to %d tokens with no haystack. Raise it.",
        lengths.getFirst(),
        task,
        min);
  }

  private static long seedOf(long seed, int sample) {
    return (seed << 32) + sample;
  }

  @Override
  public String metric() {
    return "accuracy";
  }

  /** A guess hits one code in 900,000, and one name in millions. */
  @Override
  public double chance() {
    return 0;
  }

  @Override
  public int longest() {
    return lengths.getLast() + SLACK;
  }

  @Override
  public double tokens() {
    return samples * lengths.stream().mapToDouble(length -> length).sum();
  }

  @Override
  public void run(Generator generator, IntConsumer progress, Consumer<List<Score>> results) {
    for (int length : lengths) {
      var accumulator = new ScoreAccumulator(length);
      for (int i = 0; i < samples; i++) {
        int percent = 100 * (i % DEPTHS) / (DEPTHS - 1);
        Sample sample = task.sample(source, length, percent / 100.0, seedOf(seed, i));
        int max = sample.reply().length + SLACK;
        String reply = generator.firstLine(sample.prompt(), max, source.tokenizer(), progress);
        accumulator.add(
            task.hasDepth() ? "depth " + percent + "%" : "", recall(reply, sample.answers()));
      }
      results.accept(accumulator.scores());
    }
  }

  static double recall(String reply, List<String> answers) {
    String lower = reply.toLowerCase(Locale.ROOT);
    long found = answers.stream().filter(it -> lower.contains(it.toLowerCase(Locale.ROOT))).count();
    return (double) found / answers.size();
  }
}
