package io.github.ulysses4j.transformer.eval;

import static io.github.ulysses4j.transformer.Refusal.require;

import io.github.ulysses4j.transformer.generate.Generator;
import io.github.ulysses4j.transformer.tokenizer.Tokenizer;
import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.IntConsumer;
import java.util.stream.IntStream;

/**
 * The loss on a long text, by position. The text is cut into windows of the longest length. A
 * length's score is the mean loss over the positions from the previous length up to that one.
 */
public final class LossByPosition implements Evaluation {
  private final List<Integer> lengths;
  private final int[] opening;
  private final int[] ids;
  private final int windows;

  /** Takes as many windows as the text has, up to {@code samples}. */
  public LossByPosition(String text, Tokenizer tokenizer, List<Integer> lengths, int samples) {
    this.lengths = lengths;
    opening = tokenizer.encodePrompt("", "the text");
    ids = tokenizer.encodeStart(text, (long) samples * lengths.getLast(), "the text");
    require(
        lengths.getFirst() > Math.max(1, opening.length),
        "The length %d leaves no token to predict. Raise it.",
        lengths.getFirst());
    windows = Math.min(samples, (ids.length - opening.length) / step());
    require(
        windows > 0,
        "The text has %,d tokens, but the longest length is %,d. Lower that, or give a longer text.",
        ids.length,
        longest());
  }

  /** Returns a window's tokens of text. Every window also gets the tokenizer's start tokens. */
  private int step() {
    return longest() - opening.length;
  }

  @Override
  public String metric() {
    return "loss";
  }

  /** The chance loss is ln(vocabulary), too far above any trained model's to be worth plotting. */
  @Override
  public double chance() {
    return Double.NaN;
  }

  @Override
  public int longest() {
    return lengths.getLast();
  }

  @Override
  public double tokens() {
    return (double) windows * longest();
  }

  @Override
  public void run(Generator generator, IntConsumer progress, Consumer<List<Score>> results) {
    List<ScoreAccumulator> accumulators = lengths.stream().map(ScoreAccumulator::new).toList();
    for (int window = 0; window < windows; window++) {
      int start = opening.length + window * step();
      int[] tokens =
          IntStream.concat(Arrays.stream(opening), Arrays.stream(ids, start, start + step()))
              .toArray();
      generator.engine().clear();
      float[] losses = generator.engine().losses(tokens, progress);
      int bucket = 0;
      for (int position = 1; position < tokens.length; position++) {
        bucket += position < lengths.get(bucket) ? 0 : 1;
        accumulators.get(bucket).add("", losses[position - 1]);
      }
    }
    accumulators.forEach(accumulator -> results.accept(accumulator.scores()));
  }
}
