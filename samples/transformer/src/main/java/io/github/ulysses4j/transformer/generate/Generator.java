package io.github.ulysses4j.transformer.generate;

import java.util.List;
import java.util.Set;

/**
 * Continues prompts, on rank 0.
 *
 * @param endIds the tokens that end a text
 */
public record Generator(
    InferenceEngine engine, Penalties penalties, Sampler sampler, Set<Integer> endIds) {
  /** Watches one continuation. */
  public interface Listener {
    /** Tells that so many more tokens of the prompt have been read. */
    default void read(int tokens) {}

    /** Shows a new token that is not an end token, and returns whether to go on. */
    default boolean chose(int id) {
      return true;
    }
  }

  /**
   * A continuation.
   *
   * @param ids the new tokens, with the end token if one came
   * @param prefillSeconds the time to the first of them
   * @param decodeSeconds the time from there to the last
   */
  public record Result(
      List<Integer> ids, boolean ended, double prefillSeconds, double decodeSeconds) {
    /** Returns the rate after the first token, or NaN if that is the only one. */
    public double decodeTokensPerSecond() {
      return ids.size() > 1 ? (ids.size() - 1) / decodeSeconds : Double.NaN;
    }
  }

  /** Starts a new sequence with a prompt, and adds from 1 to {@code mostTokens} tokens. */
  public Result generate(int[] prompt, int mostTokens, Listener listener) {
    long start = System.nanoTime();
    engine.clear();
    var sequence = new TokenHistory(prompt);
    int last = extend(sequence, engine.read(prompt, listener::read));
    long first = System.nanoTime();
    while (!endIds.contains(last) && listener.chose(last) && sequence.added() < mostTokens) {
      last = extend(sequence, engine.next(last));
    }
    return new Result(
        sequence.addedIds(),
        endIds.contains(last),
        (double) (first - start) / 1e9,
        (double) (System.nanoTime() - first) / 1e9);
  }

  private int extend(TokenHistory sequence, float[] logits) {
    penalties.apply(logits, sequence, endIds);
    int id = sampler.choose(logits);
    sequence.add(id);
    return id;
  }
}
