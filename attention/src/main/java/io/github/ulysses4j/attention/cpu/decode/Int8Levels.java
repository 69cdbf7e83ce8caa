package io.github.ulysses4j.attention.cpu.decode;

import io.github.ulysses4j.attention.internal.Int8Rows;
import java.util.ArrayList;
import java.util.List;
import java.util.function.IntFunction;
import org.jspecify.annotations.Nullable;

/**
 * Chooses the scales of one head's new rows in an {@link Int8Rows} page. int8_levels.cuh does the
 * same on a GPU. Magnitudes here are in bits, that is, they are logarithms to base 2.
 *
 * <p>A row's <em>peak</em> is how far its root mean square (RMS) is above its typical element: it
 * is high if a few outlier channels dominate the row. A row's <em>level</em> is its RMS after
 * division by its scale, so its typical element then has the magnitude {@code level - peak}. Rows
 * with about the same peak are one <em>kind</em>. They share a level, so that a channel that is
 * constant among them stays constant. A page's first kind has level 0, and most pages have no other
 * kind.
 */
final class Int8Levels {
  /** An element more than this many bits below the RMS counts as exactly this far below it. */
  private static final int DEPTH = 16;

  /**
   * How many bits the choice of a level favours the ordinary channels over the outlier channels, to
   * allow for their range and their greater number.
   */
  private static final int ORDINARY_WEIGHT = 4;

  /**
   * Ordinary channels that would lose more bits than this are mere noise, so the level is then
   * chosen for the outlier channels alone.
   */
  private static final float MOST_LOSS = 5.5f;

  private static final float LARGEST_BF16 = 0x1.fep127f;

  /** A row's RMS (NaN if the row is not finite) and its peak (NaN unless the RMS is positive). */
  record Profile(float rms, float peak) {
    static Profile of(float[] row, int dim) {
      double squares = 0;
      for (int d = 0; d < dim; d++) {
        squares += (double) row[d] * row[d];
      }
      float rms = Double.isFinite(squares) ? (float) Math.sqrt(squares / dim) : Float.NaN;
      if (!(rms > 0)) {
        return new Profile(rms, Float.NaN);
      }
      int heights = 0;
      int nonzero = 0;
      for (int d = 0; d < dim; d++) {
        heights += Math.max(0, DEPTH + Math.getExponent(row[d] / rms));
        nonzero += row[d] == 0 ? 0 : 1;
      }
      // Zeros are ignored as padding, unless they are over three quarters of the row. The 0.5 is
      // there because a float's exponent is on average half a bit below its logarithm.
      return new Profile(rms, DEPTH - 0.5f - heights / Math.max(nonzero, dim / 4f));
    }
  }

  private record Kind(float peak, int level) {}

  private final List<Kind> kinds = new ArrayList<>();
  private final IntFunction<Profile> stored;
  private final int earlier;
  private final Profile[] rows;
  private final float tolerance;
  private int storedRead;

  /**
   * Takes the profiles of the page's {@code earlier} stored rows, without their scales, and of the
   * new rows. Stored rows are read only until one has a new row's kind, and usually the first does.
   */
  Int8Levels(IntFunction<Profile> stored, int earlier, Profile[] rows, int dim) {
    this.stored = stored;
    this.earlier = earlier;
    this.rows = rows;
    // The peaks of two Gaussian rows differ with a standard deviation of about 2.3 / √dim.
    tolerance = 1 + 6 / (float) Math.sqrt(dim);
  }

  /** Returns the scale of a new row. Call it for each new row, in order. */
  float scaleOf(int index) {
    Profile row = rows[index];
    if (!(row.rms > 0)) {
      return row.rms;
    }
    Kind kind = kindOf(row.peak);
    while (kind == null && storedRead < earlier) {
      Profile old = stored.apply(storedRead++);
      if (old.rms > 0 && kindOf(old.peak) == null) {
        kinds.add(new Kind(old.peak, (int) Math.rint(Math.log(old.rms) / Math.log(2))));
        kind = kindOf(row.peak);
      }
    }
    if (kind == null) {
      kind = new Kind(row.peak, kinds.isEmpty() ? 0 : newLevel(index));
      kinds.add(kind);
    }
    return Math.min(Math.scalb(row.rms, -kind.level), LARGEST_BF16);
  }

  private @Nullable Kind kindOf(float peak) {
    for (Kind kind : kinds) {
      if (Math.abs(kind.peak - peak) <= tolerance) {
        return kind;
      }
    }
    return null;
  }

  /**
   * Returns the level of a new kind. Matching its ordinary channels to those already in the page
   * costs precision in the outlier channels of the flatter rows. Matching its outlier channels
   * costs precision in the ordinary channels of the more peaked rows. The level is the one between
   * those two that minimizes the page's squared error.
   */
  private int newLevel(int index) {
    float peak = rows[index].peak;
    float top = Float.NEGATIVE_INFINITY;
    float typical = Float.NEGATIVE_INFINITY;
    for (Kind kind : kinds) {
      top = Math.max(top, kind.level);
      typical = Math.max(typical, kind.level - kind.peak);
    }
    int alike = 0;
    for (int i = index; i < rows.length; i++) {
      alike += Math.abs(rows[i].peak - peak) <= tolerance ? 1 : 0;
    }
    float rarity =
        (float) (Math.log((double) (earlier + rows.length - alike) / alike) / Math.log(4));
    float gap = peak + typical - top;
    float best = ((gap > 0 ? peak + rarity : top - typical - rarity) - ORDINARY_WEIGHT) / 2;
    float loss = Math.clamp(best, 0, Math.abs(gap)); // bits lost in peaked rows' ordinary channels
    return (int) Math.rint(loss > MOST_LOSS ? top : peak + typical - Math.copySign(loss, gap));
  }
}
