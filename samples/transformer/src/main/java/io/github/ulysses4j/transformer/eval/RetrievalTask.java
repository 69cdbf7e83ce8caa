package io.github.ulysses4j.transformer.eval;

import static io.github.ulysses4j.transformer.Refusal.require;

import io.github.ulysses4j.transformer.data.GeneratedTask;
import io.github.ulysses4j.transformer.data.GeneratedTask.Sample;
import io.github.ulysses4j.transformer.generate.Generator;
import java.util.List;
import java.util.Locale;
import java.util.function.Consumer;
import java.util.function.IntConsumer;

/**
 * A generated task. As in RULER, a sample's score is the share of its answers that the reply has,
 * in any case. Every length has the same samples, in a longer haystack.
 */
public record RetrievalTask(
    GeneratedTask task, GeneratedTask.Source source, List<Integer> lengths, int samples, long seed)
    implements Evaluation {
  private static final int DEPTHS = 5;

  /** A reply may take this many tokens more than the shortest right one. */
  private static final int SLACK = 24;

  /** Refuses a length that leaves no room for the task's own sentences. */
  public RetrievalTask {
    int least = 0;
    for (int i = 0; i < samples; i++) {
      Sample bare = task.sample(source, 0, 0, seedOf(seed, i));
      least = Math.max(least, bare.prompt().length + bare.reply().length);
    }
    require(
        lengths.getFirst() >= least,
        "The length %d is too short: a sample of %s has up to %d tokens with no haystack. Raise it.",
        lengths.getFirst(),
        task,
        least);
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
      var tally = new ScoreAccumulator(length);
      for (int i = 0; i < samples; i++) {
        int percent = 100 * (i % DEPTHS) / (DEPTHS - 1);
        Sample sample = task.sample(source, length, percent / 100.0, seedOf(seed, i));
        int most = sample.reply().length + SLACK;
        String reply = Reply.to(sample.prompt(), most, generator, source.tokenizer(), progress);
        tally.add(task.hasDepth() ? "depth " + percent + "%" : "", recall(reply, sample.answers()));
      }
      results.accept(tally.scores());
    }
  }

  static double recall(String reply, List<String> answers) {
    String lower = reply.toLowerCase(Locale.ROOT);
    long found = answers.stream().filter(it -> lower.contains(it.toLowerCase(Locale.ROOT))).count();
    return (double) found / answers.size();
  }
}
