package io.github.ulysses4j.attention.internal;

/**
 * The dropout mask: a stateless function of the seed and the global position of a weight.
 *
 * <p>Each query (with its batch row and head) and each key gets a random 64-bit <i>word</i> from
 * SplitMix64's finaliser. A weight's random number mixes its query's word with its key's. The mix
 * uses only 32-bit operations and is symmetric in the two words, so that a kernel can vectorize
 * over either queries or keys. Changing anything here changes which weights a seed drops.
 */
public record Dropout(float probability, long seed) {
  /** The multipliers and shifts of {@link #random}, for the kernels that vectorize it. */
  public static final int MULTIPLIER_1 = 0x9e3779b1;

  public static final int MULTIPLIER_2 = 0x85ebca6b;
  public static final int MULTIPLIER_3 = 0xc2b2ae35;
  public static final int SHIFT_1 = 16;
  public static final int SHIFT_2 = 13;

  /** How many low bits a random number drops, since a product's low bits are its least random. */
  public static final int DISCARDED_BITS = 8;

  private static final long GOLDEN = 0x9e3779b97f4a7c15L;

  /** Returns a query's word. */
  public long queryWord(long batchRow, int head, long query) {
    return mix(mix(mix(mix(seed, 0), batchRow), head), query);
  }

  /** Returns a key's word. */
  public long keyWord(long key) {
    return mix(mix(seed, 1), key);
  }

  /** Returns the threshold: a weight is kept if its random number is at least this. */
  public int threshold() {
    return Math.round(probability * (1 << (Integer.SIZE - DISCARDED_BITS)));
  }

  /** Returns the factor on a weight that is kept. */
  public float keptFactor() {
    return 1 / (1 - probability);
  }

  /** Returns a weight's 24-bit random number, from the low and high halves of its two words. */
  public static int random(int low, int high, int otherLow, int otherHigh) {
    int x = (low ^ otherLow) * MULTIPLIER_1;
    x = ((x ^ (x >>> SHIFT_1)) + high + otherHigh) * MULTIPLIER_2;
    return ((x ^ (x >>> SHIFT_2)) * MULTIPLIER_3) >>> DISCARDED_BITS;
  }

  /** Returns the factor on one weight: 0 or {@link #keptFactor}. */
  public float factor(long batchRow, int head, long query, long key) {
    long a = queryWord(batchRow, head, query);
    long b = keyWord(key);
    int random = random((int) a, (int) (a >>> 32), (int) b, (int) (b >>> 32));
    return random >= threshold() ? keptFactor() : 0;
  }

  private static long mix(long state, long counter) {
    long z = state + (counter + 1) * GOLDEN;
    z = (z ^ (z >>> 30)) * 0xbf58476d1ce4e5b9L;
    z = (z ^ (z >>> 27)) * 0x94d049bb133111ebL;
    return z ^ (z >>> 31);
  }
}
