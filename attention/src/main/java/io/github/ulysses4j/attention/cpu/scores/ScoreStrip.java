package io.github.ulysses4j.attention.cpu.scores;

import static io.github.ulysses4j.memory.cpu.Panels.PANEL;

import io.github.ulysses4j.attention.mask.Positions;
import io.github.ulysses4j.attention.mask.RowMask;
import io.github.ulysses4j.attention.mask.Segment;

/**
 * The part of a score matrix that one work item covers: some consecutive columns, and all rows of
 * their segment. No strip spans two segments, so not even a NaN can pass from one document to
 * another, or from padding to a real token. A strip of padding has no rows.
 *
 * @param mask the mask of the strip's batch row
 * @param firstInSegment whether this is the first strip of its segment
 */
public record ScoreStrip(
    long batchRow,
    RowMask mask,
    Segment segment,
    long start,
    int columns,
    Positions rows,
    boolean firstInSegment) {

  public long end() {
    return start + columns;
  }

  /** Returns the width of the panel that starts at this column. The last one may be partial. */
  public int columnsOfPanel(int column) {
    return Math.min(PANEL, columns - column);
  }
}
