package io.github.ulysses4j.attention.mask;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.memory.Tensor;
import java.util.BitSet;
import java.util.function.LongUnaryOperator;
import org.jspecify.annotations.Nullable;

/** Counts the query-key pairs that the masks leave, in time linear in the length and the masks. */
public final class VisiblePairs {
  private final SequenceMask sequence;
  private final @Nullable BlockMask blocks;
  private final @Nullable DenseTerm dense;
  private final long queries;
  private final long keys;

  public VisiblePairs(AttentionOptions options, long queries, long keys) {
    sequence = SequenceMask.of(options, queries, keys);
    blocks = BlockMask.of(options);
    dense = options.mask().map(DenseTerm::new).orElse(null);
    this.queries = queries;
    this.keys = keys;
  }

  public double count(long batch, int heads) {
    boolean byRow = sequence.rows().size() != 1 || (dense != null && dense.stride(0) != 0);
    boolean byHead =
        (blocks != null && blocks.headStride() != 0) || (dense != null && dense.stride(1) != 0);
    double pairs = 0;
    for (long row = 0; row < (byRow ? batch : Math.min(1, batch)); row++) {
      for (int head = 0; head < (byHead ? heads : 1); head++) {
        pairs += ofHead(row, head);
      }
    }
    return pairs * (double) (byRow ? 1 : batch) * (byHead ? 1 : heads);
  }

  private double ofHead(long batchRow, int head) {
    RowMask row = sequence.row(batchRow);
    double pairs = 0;
    long[] ranges = new long[4];
    LongUnaryOperator shownBefore = null;
    // The tensors show the same keys to this many queries in a row.
    long alike =
        dense != null && dense.stride(2) != 0
            ? 1
            : blocks != null ? blocks.blockSize() : Long.MAX_VALUE;
    long countedGroup = -1;
    for (Segment segment : row.realSegments(0, queries)) {
      for (long query = segment.queryStart(); query < segment.queryEnd(); query++) {
        if (shownBefore == null || query / alike != countedGroup) {
          countedGroup = query / alike;
          shownBefore = shownBefore(batchRow, head, query);
        }
        row.ranges(segment, query, ranges);
        for (int i = 0; i < 4; i += 2) {
          pairs +=
              (double)
                  (shownBefore.applyAsLong(ranges[i + 1]) - shownBefore.applyAsLong(ranges[i]));
        }
      }
    }
    return pairs;
  }

  /** Returns a function that counts the keys before a position that no hole or tensor hides. */
  private LongUnaryOperator shownBefore(long batchRow, int head, long query) {
    RowMask row = sequence.row(batchRow);
    boolean byKey = dense != null || row.hasHoles();
    if (!byKey && blocks == null) {
      return key -> key;
    }
    int step = byKey || blocks == null ? 1 : blocks.blockSize();
    BitSet holes = row.keyHoles(0, keys);
    float[] terms = denseRow(batchRow, head, query);
    int[] before = new int[Math.toIntExact(Math.ceilDiv(keys, step) + 2)];
    for (int i = 0; i < before.length - 2; i++) {
      boolean shown =
          !holes.get(i)
              && terms[terms.length == 1 ? 0 : i] != Float.NEGATIVE_INFINITY
              && (blocks == null
                  || blocks.shows(
                      head, query / blocks.blockSize(), (long) i * step / blocks.blockSize()));
      before[i + 1] = before[i] + (shown ? 1 : 0);
    }
    return key -> {
      int at = (int) (key / step);
      return (long) before[at] * step + (key % step) * (before[at + 1] - before[at]);
    };
  }

  /** Returns what the dense mask adds to a query's scores: one number, or one for each key. */
  private float[] denseRow(long batchRow, int head, long query) {
    if (dense == null) {
      return new float[1];
    }
    Tensor row = dense.tensor();
    for (long index : new long[] {batchRow, head, query}) {
      row = row.select(0, row.size(0) == 1 ? 0 : index);
    }
    float[] terms = row.toFloatArray();
    for (int key = 0; key < terms.length && dense.isFlags(); key++) {
      terms[key] = terms[key] == 0 ? Float.NEGATIVE_INFINITY : 0;
    }
    return terms;
  }
}
