package io.github.ulysses4j.attention.cpu.scores;

/** Key ranges where the queries are the columns. It holds the ranges of the whole strip. */
final class ColumnRangeLayer implements MaskLayer {
  private final QueryRanges ranges;

  ColumnRangeLayer(ScoreMatrix matrix) {
    ranges = new QueryRanges(matrix.call());
  }

  @Override
  public void begin(ScoreStrip strip) {
    ranges.forget();
    ranges.load(strip, strip.start(), strip.end());
  }

  @Override
  public void trim(RowSpan span, int head, long column, int columns) {
    long low = span.end;
    long high = span.start;
    long end = column + columns;
    for (long query = column; query < end && (low > span.start || high < span.end); query++) {
      for (int range = 0; range < 2; range++) {
        if (ranges.first(query, range) < span.end && ranges.end(query, range) > span.start) {
          low = Math.min(low, ranges.first(query, range));
          high = Math.max(high, ranges.end(query, range));
        }
      }
    }
    span.keepWithin(low, high);
  }

  @Override
  public void hide(float[] w, int scores, int head, long column, int columns, long row, int rows) {
    for (int i = 0; i < columns; i++) {
      long query = column + i;
      if (!ranges.seesAll(query, row, row + rows)) {
        long shownEnd = 0;
        for (int range = 0; range < 2; range++) {
          MaskLayer.hideInColumn(w, scores, rows, i, shownEnd, ranges.first(query, range) - row);
          shownEnd = ranges.end(query, range) - row;
        }
        MaskLayer.hideInColumn(w, scores, rows, i, shownEnd, rows);
      }
    }
  }
}
