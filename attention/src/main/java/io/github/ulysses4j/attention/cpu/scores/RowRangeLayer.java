package io.github.ulysses4j.attention.cpu.scores;

import static io.github.ulysses4j.attention.cpu.kernels.TileSizes.TILE;
import static io.github.ulysses4j.memory.cpu.Panels.PANEL;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.mask.Positions;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Key ranges where the queries are the rows. It holds the ranges of one tile, and trims a longer
 * span by the {@link RowMask}'s summary, without reading each query's ranges.
 */
final class RowRangeLayer implements MaskLayer {
  private final AttentionCall call;
  private final QueryRanges ranges;
  private @Nullable ScoreStrip strip;

  RowRangeLayer(ScoreMatrix matrix) {
    call = matrix.call();
    ranges = new QueryRanges(call);
  }

  @Override
  public void begin(ScoreStrip next) {
    strip = next;
    ranges.forget();
  }

  @Override
  public void trim(RowSpan span, int head, long column, int columns) {
    ScoreStrip own = Objects.requireNonNull(strip);
    if (span.end - span.start > TILE) {
      long key = call.firstKey() + column;
      long first = call.firstQuery();
      Positions seeing =
          own.mask().queriesSeeing(key, key + columns, first + span.start, first + span.end);
      span.keepWithin(seeing.start() - first, seeing.end() - first);
      return;
    }
    ranges.load(own, span.start, span.end);
    while (!span.isEmpty() && !ranges.seesAny(span.start, column, column + columns)) {
      span.start++;
    }
    while (!span.isEmpty() && !ranges.seesAny(span.end - 1, column, column + columns)) {
      span.end--;
    }
  }

  @Override
  public void hide(float[] w, int scores, int head, long column, int columns, long row, int rows) {
    for (int r = 0; r < rows; r++) {
      long query = row + r;
      if (!ranges.seesAll(query, column, column + columns)) {
        long shownEnd = 0;
        for (int range = 0; range < 2; range++) {
          MaskLayer.hideInRow(w, scores, r, shownEnd, ranges.first(query, range) - column);
          shownEnd = ranges.end(query, range) - column;
        }
        MaskLayer.hideInRow(w, scores, r, shownEnd, PANEL);
      }
    }
  }
}
