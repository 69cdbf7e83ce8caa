package io.github.ulysses4j.attention.cpu.scores;

import static io.github.ulysses4j.attention.cpu.kernels.TileSizes.TILE;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.mask.Positions;
import io.github.ulysses4j.attention.mask.RowMask;
import io.github.ulysses4j.attention.mask.Segment;
import io.github.ulysses4j.attention.mask.SequenceMask;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.Workers;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The scores of a call, as one pass lays them out. All its threads share this.
 *
 * @param keyColumns whether the keys are the columns, and the queries the rows
 * @param cells the summary of the dense mask, if there is one
 */
public record ScoreMatrix(
    AttentionCall call, boolean keyColumns, SequenceMask sequence, @Nullable DenseCells cells) {

  /** Returns the forward pass's matrix, whose columns are the queries. */
  public static ScoreMatrix ofQueries(AttentionCall call, Workers workers) {
    return new ScoreMatrix(call, false, SequenceMask.of(call), DenseCells.of(call, workers));
  }

  /** Returns the backward pass's matrix, whose columns are the keys. */
  public static ScoreMatrix ofKeys(AttentionCall call, Workers workers) {
    return new ScoreMatrix(call, true, SequenceMask.of(call), DenseCells.of(call, workers));
  }

  /** Returns the global position of column 0. */
  long firstColumn() {
    return keyColumns ? call.firstKey() : call.firstQuery();
  }

  /** Returns the global position of row 0. */
  long firstRow() {
    return keyColumns ? call.firstQuery() : call.firstKey();
  }

  /** Returns the first row of this row's tile. Tiles, like mask blocks, align to global rows. */
  public long tileStart(long row) {
    return row - (firstRow() + row) % TILE;
  }

  /** Cuts all columns into strips of at most this width. */
  public List<ScoreStrip> strips(int width) {
    var strips = new ArrayList<ScoreStrip>();
    for (long batchRow = 0; batchRow < call.q().size(0); batchRow++) {
      RowMask mask = sequence.row(call.firstBatchRow() + batchRow);
      for (Segment segment : mask.segments()) {
        Positions queries =
            local(segment.queryStart(), segment.queryEnd(), call.firstQuery(), call.q());
        Positions keys = local(segment.keyStart(), segment.keyEnd(), call.firstKey(), call.k());
        Positions columns = keyColumns ? keys : queries;
        Positions rows = keyColumns ? queries : keys;
        for (long start = columns.start(); start < columns.end(); start += width) {
          int count = (int) Math.min(width, columns.end() - start);
          boolean first = start == columns.start();
          strips.add(new ScoreStrip(batchRow, mask, segment, start, count, rows, first));
        }
      }
    }
    return strips;
  }

  private static Positions local(long start, long end, long first, Tensor tokens) {
    return new Positions(start - first, end - first).within(0, tokens.size(1));
  }
}
