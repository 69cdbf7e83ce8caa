package io.github.ulysses4j.attention.mask;

import io.github.ulysses4j.attention.shape.Checks;

/**
 * Which tokens of each batch row are real, on one side of the score matrix.
 *
 * @param sizes one number for each row, or one for all
 */
public record RowPadding(Kind kind, LongRows sizes) {
  /** No token is padding. */
  public static final RowPadding NONE = of(Kind.LEADING, new long[] {0});

  /** What a row's number means. */
  public enum Kind {
    /** This many real tokens come first. */
    RIGHT,
    /** This many real tokens come last. */
    LEFT,
    /** This many tokens of padding come first. */
    LEADING
  }

  public static RowPadding of(Kind kind, long[] sizes) {
    var padding = new RowPadding(kind, LongRows.ofEach(sizes));
    for (int row = 0; row < sizes.length; row++) {
      Checks.require(
          padding.size(row) >= 0,
          "The %s of batch row %d is %d, but it cannot be negative.",
          kind == Kind.LEADING ? "padding" : "length",
          row,
          padding.size(row));
    }
    return padding;
  }

  /** Returns a row's number. */
  public long size(long batchRow) {
    return sizes.row(batchRow)[0];
  }

  /** Returns a row's real tokens, of this many. */
  Positions real(long batchRow, long length) {
    long size = size(batchRow);
    return switch (kind) {
      case RIGHT -> new Positions(0, size);
      case LEFT -> new Positions(length - size, length);
      case LEADING -> new Positions(Math.min(size, length), length);
    };
  }

  void checkFits(String side, long length) {
    for (int row = 0; row < sizes.count() && kind != Kind.LEADING; row++) {
      if (size(row) > length) {
        throw Checks.refusal(
            "Batch row %d has a length of %d, but there are only %d %s."
                + " Give the number of real tokens of the whole sequence.",
            row, size(row), length, side);
      }
    }
  }

  @Override
  public String toString() {
    String where =
        switch (kind) {
          case RIGHT -> "right padding ";
          case LEFT -> "left padding ";
          case LEADING -> "leading padding ";
        };
    return equals(NONE) ? "no padding" : where + sizes;
  }
}
