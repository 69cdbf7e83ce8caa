package io.github.ulysses4j.transformer.generate;

import java.util.BitSet;
import java.util.Collection;
import java.util.List;
import java.util.Set;

/**
 * Rules that lower or ban tokens, given the sequence so far. They apply to greedy decoding too.
 *
 * @param repetition divides the positive logits of tokens seen so far, and multiplies negative ones
 * @param noRepeatNgram the size of the n-grams that may not repeat, or 0 for no limit
 * @param minLength end tokens are banned until the sequence, with its prompt, is this long
 * @param minNewTokens end tokens are also banned until there are this many new tokens
 * @param bannedRuns token sequences whose last token is banned after the others
 * @param bannedFirst tokens that cannot be the first new one
 */
public record Penalties(
    float repetition,
    int noRepeatNgram,
    int minLength,
    int minNewTokens,
    List<List<Integer>> bannedRuns,
    List<Integer> bannedFirst) {
  /** Leaves the logits as they are. */
  public static final Penalties NONE = new Penalties(1, 0, 0, 0, List.of(), List.of());

  /** Returns a copy with another repetition penalty. */
  public Penalties withRepetition(float penalty) {
    return new Penalties(penalty, noRepeatNgram, minLength, minNewTokens, bannedRuns, bannedFirst);
  }

  /** Changes the logits of the token that follows a sequence. */
  void apply(float[] logits, TokenHistory history, Set<Integer> endIds) {
    if (repetition != 1) {
      BitSet seen = history.seen();
      for (int id = seen.nextSetBit(0); id >= 0; id = seen.nextSetBit(id + 1)) {
        logits[id] = logits[id] < 0 ? logits[id] * repetition : logits[id] / repetition;
      }
    }
    for (int last = noRepeatNgram - 1; noRepeatNgram > 0 && last < history.length(); last++) {
      if (history.endsAsBefore(last, noRepeatNgram - 1)) {
        ban(logits, history.get(last));
      }
    }
    for (List<Integer> run : bannedRuns) {
      if (history.endsWith(run.subList(0, run.size() - 1))) {
        ban(logits, run.getLast());
      }
    }
    if (history.length() < minLength || history.added() < minNewTokens) {
      ban(logits, endIds);
    }
    if (history.added() == 0) {
      ban(logits, bannedFirst);
    }
  }

  private static void ban(float[] logits, Collection<Integer> ids) {
    ids.forEach(id -> ban(logits, id));
  }

  private static void ban(float[] logits, int id) {
    if (id >= 0 && id < logits.length) {
      logits[id] = Float.NEGATIVE_INFINITY;
    }
  }
}
