package io.github.ulysses4j.transformer.generate;

import java.util.BitSet;
import java.util.Collection;
import java.util.List;
import java.util.Set;

/**
 * What lowers or rules out tokens, given those so far. It applies to greedy choices too.
 *
 * @param repetition divides the positive logits of the tokens so far, and multiplies the negative
 * @param noRepeatNgram no run of this many tokens comes twice, unless it is 0
 * @param minLength no end token comes before the sequence, with its prompt, has this many tokens
 * @param minNewTokens nor before it has this many new ones
 * @param bannedRuns runs of one token or more that are never completed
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
  void apply(float[] logits, TokenHistory sequence, Set<Integer> endIds) {
    if (repetition != 1) {
      BitSet seen = sequence.seen();
      for (int id = seen.nextSetBit(0); id >= 0; id = seen.nextSetBit(id + 1)) {
        logits[id] = logits[id] < 0 ? logits[id] * repetition : logits[id] / repetition;
      }
    }
    for (int last = noRepeatNgram - 1; noRepeatNgram > 0 && last < sequence.length(); last++) {
      if (sequence.endsAsBefore(last, noRepeatNgram - 1)) {
        ban(logits, sequence.get(last));
      }
    }
    for (List<Integer> run : bannedRuns) {
      if (sequence.endsWith(run.subList(0, run.size() - 1))) {
        ban(logits, run.getLast());
      }
    }
    if (sequence.length() < minLength || sequence.added() < minNewTokens) {
      ban(logits, endIds);
    }
    if (sequence.added() == 0) {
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
