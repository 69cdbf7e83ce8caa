package io.github.ulysses4j.jmh.parallel;

import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.Strategy;

/** Reads the schemes in benchmark parameters. */
final class SchemeParam {
  private SchemeParam() {}

  /**
   * Reads a strategy, alone or with a setting: {@code USP:2} gives the ring size, {@code
   * RING:contiguous} the layout, and {@code ULYSSES:8} the head groups.
   */
  static Scheme parse(String scheme) {
    String[] words = scheme.split(":", 2);
    Scheme plain = Scheme.of(Strategy.valueOf(words[0]));
    if (words.length == 1) {
      return plain;
    }
    return switch (plain.strategy()) {
      case USP -> plain.withRingSize(Integer.parseInt(words[1]));
      case RING -> plain.withContiguousLayout();
      default -> plain.withHeadGroups(Integer.parseInt(words[1]));
    };
  }
}
