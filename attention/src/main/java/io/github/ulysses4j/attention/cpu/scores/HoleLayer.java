package io.github.ulysses4j.attention.cpu.scores;

import static io.github.ulysses4j.memory.cpu.Panels.PANEL;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.mask.RowMask;
import org.jspecify.annotations.Nullable;

/** Hides the rows and columns that are holes, and keeps both sets of holes on the strip's row. */
final class HoleLayer implements MaskLayer {
  private final AttentionCall call;
  private final TokenHoles queries;
  private final TokenHoles keys;
  private final TokenHoles columnHoles;
  private final TokenHoles rowHoles;
  private @Nullable RowMask loaded;

  HoleLayer(ScoreMatrix matrix, TokenHoles queries, TokenHoles keys) {
    call = matrix.call();
    this.queries = queries;
    this.keys = keys;
    columnHoles = matrix.keyColumns() ? keys : queries;
    rowHoles = matrix.keyColumns() ? queries : keys;
  }

  @Override
  public void begin(ScoreStrip strip) {
    RowMask mask = strip.mask();
    if (mask != loaded) {
      queries.set(mask.queryHoles(call.firstQuery(), call.firstQuery() + call.q().size(1)));
      keys.set(mask.keyHoles(call.firstKey(), call.firstKey() + call.k().size(1)));
      loaded = mask;
    }
  }

  @Override
  public void trim(RowSpan span, int head, long column, int columns) {
    if (columnHoles.nextReal(column) >= column + columns) {
      span.clear();
    } else {
      span.keepWithin(rowHoles.nextReal(span.start), rowHoles.previousReal(span.end - 1) + 1);
    }
  }

  @Override
  public void hide(float[] w, int scores, int head, long column, int columns, long row, int rows) {
    for (long hole = rowHoles.next(row); hole < row + rows; hole = rowHoles.next(hole + 1)) {
      MaskLayer.hideInRow(w, scores, (int) (hole - row), 0, PANEL);
    }
    long end = column + columns;
    for (long hole = columnHoles.next(column); hole < end; hole = columnHoles.next(hole + 1)) {
      MaskLayer.hideInColumn(w, scores, rows, (int) (hole - column), 0, rows);
    }
  }
}
