package io.github.ulysses4j.attention;

import java.util.Locale;

/** How the ranks share the work. All give the one-rank result, with every option. */
public enum Strategy {
  /** DeepSpeed-Ulysses: all-to-alls give each rank every token of some heads, and back. */
  ULYSSES,
  /** Ring Attention: queries stay, while keys and values pass from rank to rank. */
  RING;

  /** Returns the name in lower case. */
  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
