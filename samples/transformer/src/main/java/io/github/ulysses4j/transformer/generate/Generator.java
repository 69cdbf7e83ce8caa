package io.github.ulysses4j.transformer.generate;

import io.github.ulysses4j.transformer.tokenizer.Tokenizer;
import java.util.List;
import java.util.Set;
import java.util.function.IntConsumer;

/**
 * Continues prompts, on rank 0.
 *
 * @param endIds the tokens that end a text
 */
public record Generator(
    InferenceEngine engine, Penalties penalties, Sampler sampler, Set<Integer> endIds) {
  /** Watches one continuation. */
  public interface Listener {
    /** Reports that this many more tokens of the prompt have been prefilled. */
    default void read(int tokens) {}

    /** Receives each new token except an end token, and returns whether to continue. */
    default boolean chose(int id) {
      return true;
    }
  }

  /**
   * A continuation.
   *
   * @param ids the new tokens, with the end token if one came
   * @param prefillSeconds the time to the first new token
   * @param decodeSeconds the time from the first new token to the last
   */
  public record Result(
      List<Integer> ids, boolean ended, double prefillSeconds, double decodeSeconds) {
    /** Returns the rate after the first token, or NaN if that is the only one. */
    public double decodeTokensPerSecond() {
      return ids.size() > 1 ? (ids.size() - 1) / decodeSeconds : Double.NaN;
    }
  }

  /** Starts a new sequence with a prompt, and adds from 1 to {@code maxTokens} tokens. */
  public Result generate(int[] prompt, int maxTokens, Listener listener) {
    long start = System.nanoTime();
    engine.clear();
    var history = new TokenHistory(prompt);
    int last = extend(history, engine.prefill(prompt, listener::read));
    long first = System.nanoTime();
    while (!endIds.contains(last) && listener.chose(last) && history.added() < maxTokens) {
      last = extend(history, engine.next(last));
    }
    return new Result(
        history.addedIds(),
        endIds.contains(last),
        (double) (first - start) / 1e9,
        (double) (System.nanoTime() - first) / 1e9);
  }

  /** Returns the first line of the continuation that is not blank, and generates no further. */
  public String firstLine(int[] prompt, int maxTokens, Tokenizer tokenizer, IntConsumer progress) {
    var stream = new TextStream(tokenizer, prompt);
    var listener =
        new Listener() {
          @Override
          public void read(int tokens) {
            progress.accept(tokens);
          }

          @Override
          public boolean chose(int id) {
            return !stream.add(id).contains("\n") || !stream.text().stripLeading().contains("\n");
          }
        };
    var _ = generate(prompt, maxTokens, listener);
    var _ = stream.flush();
    return stream.text().stripLeading().lines().findFirst().orElse("");
  }

  private int extend(TokenHistory history, float[] logits) {
    penalties.apply(logits, history, endIds);
    int id = sampler.choose(logits);
    history.add(id);
    return id;
  }
}
