package io.github.ulysses4j.attention.mask;

import io.github.ulysses4j.attention.shape.Checks;
import io.github.ulysses4j.memory.Tensor;
import java.util.BitSet;

/**
 * A padding mask, with a bit for each key that is real.
 *
 * @param words the bits of each batch row, or of all
 */
public record KeyMask(LongRows words, long keys) {
  /** Copies {@code [batch or 1, keys]}, in which 0 hides a key. */
  public static KeyMask of(Tensor mask) {
    Checks.require(
        mask.axes() == 2 && !mask.dtype().isFloatingPoint(),
        "The key mask is %s, but it must be [batch or 1, keys], of bools or integers, with 0 for"
            + " padding. Pass a mask of any other kind to withMask.",
        mask);
    SequenceMask.checkLength("The key mask", mask.size(1));
    long[][] rows = new long[Math.toIntExact(mask.size(0))][];
    for (int row = 0; row < rows.length; row++) {
      long[] bits = new long[(int) Math.ceilDiv(mask.size(1), Long.SIZE)];
      HostRows.read(
          mask.select(0, row),
          (key, value) -> bits[(int) (key / Long.SIZE)] |= (value == 0 ? 0L : 1L) << key);
      rows[row] = bits;
    }
    return new KeyMask(new LongRows(rows), mask.size(1));
  }

  BitSet realKeys(long batchRow) {
    return BitSet.valueOf(words.row(batchRow));
  }

  void checkFits(long keyLength) {
    Checks.require(
        keys == keyLength,
        "Axis 1 of the key mask has %d keys, but the whole sequence has %d."
            + " Give [batch or 1, keys], with all keys on every rank.",
        keys,
        keyLength);
  }

  @Override
  public String toString() {
    return "key mask " + words;
  }
}
