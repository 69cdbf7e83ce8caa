package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.mask.LongRows;
import io.github.ulysses4j.attention.mask.RangeRule;
import io.github.ulysses4j.attention.mask.RangeTable;
import io.github.ulysses4j.memory.Tensor;
import org.jspecify.annotations.Nullable;

/**
 * One or two ranges of visible keys for each query, for {@link AttentionOptions#withKeyRanges}.
 * They take memory linear in the length, and attention skips the keys outside them.
 *
 * <p>{@code pos} is a query's position among the keys, as in {@link AttentionOptions}. Sizes count
 * from the first real token of a padded row, or of a packed document. Spans and boundaries are
 * positions in the whole row. Where a method takes an argument for each batch row, a single one
 * serves all rows.
 *
 * <p>Immutable; any thread may use it.
 */
public final class KeyRanges {
  final RangeRule rule;

  private KeyRanges(RangeRule rule) {
    this.rule = rule;
  }

  /**
   * Copies ranges that are listed for each query, which sees key {@code j} if {@code first <= j <
   * end} in either of its ranges. They may be empty or overlap. A key in no query's ranges, and a
   * query with no key, are padding.
   *
   * @param ranges i32 or i64, {@code [batch or 1, queries, 1 or 2, 2]}. If it is on a GPU, the copy
   *     waits for that GPU
   */
  public static KeyRanges of(Tensor ranges) {
    return new KeyRanges(new RangeTable(ranges));
  }

  /**
   * Prefix-LM: a query sees {@code j <= pos}, and the whole prefix of its batch row. Use it with
   * {@link AttentionOptions#full}.
   */
  public static KeyRanges prefixLm(long... prefixLengths) {
    return new KeyRanges(new RangeRule.PrefixLm(LongRows.ofEach(prefixLengths)));
  }

  /**
   * Causal text with bidirectional spans, such as Gemma 3's images: a query sees {@code j <= pos},
   * and the whole span that it is in. Use it with {@link AttentionOptions#full}.
   *
   * @param spans for each batch row, {@code start, end, start, end} and so on, in rising order
   */
  public static KeyRanges causalWithSpans(long[]... spans) {
    return new KeyRanges(new RangeRule.Spans(new LongRows(spans)));
  }

  /**
   * A query sees its own chunk of this many tokens. With {@link AttentionOptions#causal} it is
   * Llama 4's chunked attention.
   */
  public static KeyRanges chunks(long size) {
    return new KeyRanges(new RangeRule.Chunks(size));
  }

  /**
   * One prefix and several answers: a query sees the prefix and its own answer. Most models use it
   * with {@link AttentionOptions#causal}.
   *
   * @param boundaries for each batch row: 0, the end of the prefix, and the end of each answer
   */
  public static KeyRanges sharedPrefix(long[]... boundaries) {
    return new KeyRanges(RangeRule.SharedPrefix.of(boundaries));
  }

  /**
   * A query sees the first {@code tokens} keys, and {@code j >= pos - left}. With {@link
   * AttentionOptions#causal} it is StreamingLLM's mask.
   */
  public static KeyRanges firstTokensAndWindow(long tokens, long left) {
    return new KeyRanges(new RangeRule.FirstTokensAndWindow(tokens, left));
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof KeyRanges that && rule.equals(that.rule);
  }

  @Override
  public int hashCode() {
    return rule.hashCode();
  }

  @Override
  public String toString() {
    return rule.toString();
  }
}
