package io.github.ulysses4j.attention.mask;

import java.util.Arrays;
import java.util.BitSet;

/** Tells in constant time whether a range of a bit set holds any set bit. */
final class BitCounts {
  private final long[] words;

  /** For each word, the set bits of the words before it. */
  private final int[] before;

  /** No range may end after {@code length}. */
  BitCounts(BitSet bits, int length) {
    words = Arrays.copyOf(bits.toLongArray(), length / Long.SIZE + 1);
    before = new int[words.length];
    for (int i = 1; i < words.length; i++) {
      before[i] = before[i - 1] + Long.bitCount(words[i - 1]);
    }
  }

  boolean hasAny(long start, long end) {
    return start < end && countBelow((int) start) < countBelow((int) end);
  }

  private int countBelow(int bit) {
    int word = bit / Long.SIZE;
    return before[word] + Long.bitCount(words[word] & ((1L << (bit % Long.SIZE)) - 1));
  }
}
