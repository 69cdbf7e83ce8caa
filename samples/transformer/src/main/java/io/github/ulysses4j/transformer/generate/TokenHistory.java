package io.github.ulysses4j.transformer.generate;

import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.stream.IntStream;

/** A prompt and the tokens that have been added to it. */
final class TokenHistory {
  private final int promptLength;
  private final BitSet seen = new BitSet();
  private int[] ids;
  private int length;

  TokenHistory(int[] prompt) {
    ids = prompt.clone();
    length = promptLength = prompt.length;
    Arrays.stream(prompt).forEach(seen::set);
  }

  void add(int id) {
    if (length == ids.length) {
      ids = Arrays.copyOf(ids, (int) Math.min(Integer.MAX_VALUE, length * 3L / 2 + 1));
    }
    ids[length++] = id;
    seen.set(id);
  }

  int length() {
    return length;
  }

  int added() {
    return length - promptLength;
  }

  int get(int position) {
    return ids[position];
  }

  /** Returns the set of ids seen so far, which the caller must not change. */
  BitSet seen() {
    return seen;
  }

  List<Integer> addedIds() {
    return Arrays.stream(ids, promptLength, length).boxed().toList();
  }

  /** Returns whether the last {@code count} tokens equal the ones just before a position. */
  boolean endsAsBefore(int position, int count) {
    return Arrays.equals(ids, position - count, position, ids, length - count, length);
  }

  boolean endsWith(List<Integer> run) {
    int start = length - run.size();
    return start >= 0 && IntStream.range(0, run.size()).allMatch(i -> ids[start + i] == run.get(i));
  }
}
