package io.github.ulysses4j.transformer.eval;

import io.github.ulysses4j.transformer.generate.Generator;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.IntConsumer;

/** A task at some lengths. Making one checks its input, and needs no model's weights. */
public sealed interface Evaluation permits RetrievalTask, QuestionAnswering, LossByPosition {
  /** Returns what its scores are: {@code accuracy}, {@code f1}, or {@code loss} in nats. */
  String metric();

  /** Returns the score of a model that guesses. */
  double chance();

  /** Returns what a reader of the scores should know. */
  default List<String> notices() {
    return List.of();
  }

  /** Returns the most tokens of a sequence. */
  int longest();

  /** Returns about how many tokens the model will read. */
  double tokens();

  /**
   * Runs it.
   *
   * @param progress told how many more tokens have been read
   * @param results given each length's scores, in rising order of length
   */
  void run(Generator generator, IntConsumer progress, Consumer<List<Score>> results);
}
