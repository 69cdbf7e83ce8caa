package io.github.ulysses4j.attention.cpu.scores;

import io.github.ulysses4j.attention.cpu.kernels.WideTile;
import java.util.BitSet;

/** The holes (see {@link RowMask}) among a call's queries or keys, in the current batch row. */
public final class TokenHoles {
  private static final BitSet NONE = new BitSet(0);

  private BitSet holes = NONE;

  TokenHoles() {}

  void set(BitSet local) {
    holes = local;
  }

  /** Returns the first hole from this token on, or {@code Long.MAX_VALUE}. */
  public long next(long token) {
    int hole = token < holes.length() ? holes.nextSetBit((int) token) : -1;
    return hole < 0 ? Long.MAX_VALUE : hole;
  }

  /** Returns the first real token from this one on. */
  long nextReal(long token) {
    return holes.nextClearBit((int) token);
  }

  /** Returns the last real token up to this one, or -1. */
  long previousReal(long token) {
    return holes.previousClearBit((int) token);
  }

  /** Replaces the holes in a tile of these tokens with zeros, since they may hold NaN. */
  public void clearIn(float[] w, WideTile tile, long start, int count) {
    for (long hole = next(start); hole < start + count; hole = next(hole + 1)) {
      tile.clear(w, (int) (hole - start), (int) (hole - start) + 1);
    }
  }
}
