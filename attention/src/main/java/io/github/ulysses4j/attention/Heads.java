package io.github.ulysses4j.attention;

import io.github.ulysses4j.memory.Tensor;

/** Consecutive heads, by their global indices. */
record Heads(int first, int count) {
  static final Heads NONE = new Heads(0, 0);

  static Heads all(int count) {
    return new Heads(0, count);
  }

  int end() {
    return first + count;
  }

  /** Returns one of several nearly equal parts. The larger ones come first. */
  Heads part(int index, int parts) {
    int start = (int) TokenLayout.evenCut(count, parts, index);
    return new Heads(first + start, (int) TokenLayout.evenCut(count, parts, index + 1) - start);
  }

  /** Returns the KV heads that these query heads use, when {@code group} share each. */
  Heads kvHeads(int group) {
    return count == 0 ? NONE : new Heads(first / group, (end() - 1) / group - first / group + 1);
  }

  /** Returns those of these query heads that use the given KV heads. */
  Heads using(Heads kv, int group) {
    int start = Math.max(first, kv.first * group);
    return new Heads(start, Math.min(end(), kv.end() * group) - start);
  }

  /** Slices {@code [batch, seq, heads, dim]}, or a row statistic {@code [batch, heads, seq]}. */
  Tensor of(Tensor allHeads) {
    return allHeads.slice(allHeads.axes() == 4 ? 2 : 1, first, count);
  }
}
