package io.github.ulysses4j.attention.cpu;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.memory.cpu.Panels;
import java.util.ArrayList;
import java.util.List;

/**
 * The part of a score matrix that one work item covers: some consecutive columns, and all rows of
 * their document. No strip spans two documents, so not even a NaN can pass from one to another.
 * Indices are local to the call.
 *
 * @param firstInDocument whether this is the first strip of its document
 */
record ScoreStrip(
    long batchRow, long start, int columns, long rowStart, long rowEnd, boolean firstInDocument) {

  /** Cuts a call into strips of queries, with keys as the rows. */
  static List<ScoreStrip> ofQueries(AttentionCall call, int width) {
    return cut(call, width, call.firstQuery(), call.q().size(1), call.firstKey(), call.k().size(1));
  }

  /** Cuts a call into strips of keys, with queries as the rows. */
  static List<ScoreStrip> ofKeys(AttentionCall call, int width) {
    return cut(call, width, call.firstKey(), call.k().size(1), call.firstQuery(), call.q().size(1));
  }

  private static List<ScoreStrip> cut(
      AttentionCall call, int width, long firstColumn, long columns, long firstRow, long rows) {
    var strips = new ArrayList<ScoreStrip>();
    for (long batchRow = 0; batchRow < call.q().size(0); batchRow++) {
      long globalRow = call.firstBatchRow() + batchRow;
      for (long first = 0, end; first < columns; first = end) {
        long documentStart = call.options().documentStart(globalRow, firstColumn + first);
        long documentEnd = call.options().documentEnd(globalRow, firstColumn + first);
        long rowStart = Math.clamp(documentStart - firstRow, 0, rows);
        long rowEnd = Math.clamp(documentEnd - firstRow, rowStart, rows);
        end = Math.min(documentEnd - firstColumn, columns);
        for (long start = first; start < end; start += width) {
          int count = (int) Math.min(width, end - start);
          strips.add(new ScoreStrip(batchRow, start, count, rowStart, rowEnd, start == first));
        }
      }
    }
    return strips;
  }

  long end() {
    return start + columns;
  }

  /** Returns the width of the panel that starts at this column. The last one may be partial. */
  int columnsOfPanel(int column) {
    return Math.min(Panels.PANEL, columns - column);
  }
}
