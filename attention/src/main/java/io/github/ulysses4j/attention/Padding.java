package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.mask.RowPadding;
import io.github.ulysses4j.attention.mask.RowPadding.Kind;
import org.jspecify.annotations.Nullable;

/**
 * Which tokens of each batch row are padding, for {@link AttentionOptions#withPadding(Padding)}.
 * Each method takes one number for each batch row, or one for all. Immutable; any thread may use
 * it.
 */
public final class Padding {
  private static final Padding NONE = new Padding(RowPadding.NONE);

  final RowPadding rows;

  private Padding(RowPadding rows) {
    this.rows = rows;
  }

  /** Returns no padding, for one side of {@link AttentionOptions#withPadding(Padding, Padding)}. */
  public static Padding none() {
    return NONE;
  }

  /** Each row has this many real tokens, and then padding. */
  public static Padding right(long... lengths) {
    return new Padding(RowPadding.of(Kind.RIGHT, lengths));
  }

  /** Each row has padding, and then this many real tokens. */
  public static Padding left(long... lengths) {
    return new Padding(RowPadding.of(Kind.LEFT, lengths));
  }

  /**
   * Each row starts with this many tokens of padding. Unlike {@link #left}, it stays true while the
   * sequence grows, so it is the form that a {@link KvCache} takes.
   */
  public static Padding leading(long... counts) {
    return new Padding(RowPadding.of(Kind.LEADING, counts));
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof Padding that && rows.equals(that.rows);
  }

  @Override
  public int hashCode() {
    return rows.hashCode();
  }

  @Override
  public String toString() {
    return rows.toString();
  }
}
