package io.github.ulysses4j.transformer.eval;

import io.github.ulysses4j.transformer.generate.Generator;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.IntConsumer;

/** A task to score at several lengths. Making one checks its input, and needs no weights. */
public sealed interface Evaluation permits RetrievalTask, QuestionAnswering, LossByPosition {
  /** Returns the kind of score: {@code accuracy}, {@code f1}, or {@code loss} in nats. */
  String metric();

  /** Returns the score of a model that guesses. */
  double chance();

  /** Returns what a reader of the scores should know. */
  default List<String> notices() {
    return List.of();
  }

  /** Returns the length of the longest sequence that the model will hold. */
  int longest();

  /** Returns about how many tokens the model will read. */
  double tokens();

  /**
   * Runs the task on rank 0.
   *
   * @param progress receives the number of tokens read since its last call
   * @param results receives the scores of each length, shortest first
   */
  void run(Generator generator, IntConsumer progress, Consumer<List<Score>> results);
}
