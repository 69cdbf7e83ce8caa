package io.github.ulysses4j.attention.testing;

import io.github.ulysses4j.attention.testing.CaseMasks.Pad;
import java.util.Arrays;
import java.util.stream.IntStream;

/** Decides pair by pair, straight from the manual's definitions, what one query sees. */
public final class ReferenceMask {
  /** The query's position among the keys. */
  public final long position;

  private final AttentionCase spec;
  private final MaskInputs data;
  private final float[] blocks;
  private final int row;
  private final int query;

  // The real keys of the query's document. There are none if the query is padding.
  private final long firstKey;
  private final long endKey;

  public ReferenceMask(CaseInputs inputs, int row, int query) {
    spec = inputs.spec;
    data = inputs.masks;
    blocks = inputs.mask;
    this.row = row;
    this.query = query;
    long[] queryEdges = {0, spec.queries};
    long[] keyEdges = {0, spec.keys};
    if (spec.masks.queryBoundaries != null) {
      queryEdges = spec.masks.queryBoundaries;
      keyEdges = spec.masks.keyBoundaries;
    } else if (spec.documents != null) {
      queryEdges = ofRow(spec.documents);
      keyEdges = queryEdges;
    }
    int document = partOf(queryEdges, query);
    long[] keys = real(spec.masks.keyPad, spec.keys);
    long[] queries = real(spec.masks.queryPad, spec.queries);
    if (spec.masks.queryPad == null) {
      long shift = (long) spec.keys - spec.queries;
      queries = new long[] {keys[0] == 0 ? 0 : keys[0] - shift, keys[1] - shift};
    }
    firstKey = Math.max(keyEdges[document], keys[0]);
    long end = Math.min(keyEdges[document + 1], keys[1]);
    position = query + end - Math.min(queryEdges[document + 1], queries[1]);
    endKey = query >= queries[0] && query < queries[1] ? end : firstKey;
  }

  private long[] ofRow(long[][] rows) {
    return rows[rows.length == 1 ? 0 : row];
  }

  private static int partOf(long[] boundaries, long token) {
    return (int) Arrays.stream(boundaries).filter(boundary -> boundary <= token).count() - 1;
  }

  private long[] real(Pad pad, int length) {
    if (pad == null) {
      return new long[] {0, length};
    }
    long size = pad.sizes()[pad.sizes().length == 1 ? 0 : row];
    return switch (pad.kind()) {
      case RIGHT -> new long[] {0, size};
      case LEFT -> new long[] {length - size, length};
      case LEADING -> new long[] {size, length};
    };
  }

  public boolean sees(int head, int key) {
    if (!seesWithoutTensors(key) || data.maskAt(row, head, query, key) == Float.NEGATIVE_INFINITY) {
      return false;
    }
    if (spec.blockSize == 0) {
      return true;
    }
    int blockRow =
        (spec.maskPerHead ? head : 0) * Math.ceilDiv(spec.queries, spec.blockSize)
            + query / spec.blockSize;
    return blocks[blockRow * Math.ceilDiv(spec.keys, spec.blockSize) + key / spec.blockSize] != 0;
  }

  private boolean seesWithoutTensors(int key) {
    long ahead = key - position;
    return isRealInDocument(key)
        && !(spec.causal && ahead > 0)
        && !(spec.left >= 0 && -ahead > spec.left)
        && !(spec.right >= 0 && ahead > spec.right)
        && (spec.masks.ranges == null || isInRanges(key));
  }

  private boolean isRealInDocument(int key) {
    return key >= firstKey
        && key < endKey
        && (spec.masks.keyMask == null || data.keyMask[row * spec.keys + key] != 0);
  }

  private boolean isInRanges(int key) {
    long[] given = ofRow(spec.masks.ranges.rows());
    return switch (spec.masks.ranges.kind()) {
      case PREFIX_LM -> key <= position || key - firstKey < given[0];
      case SPANS ->
          key <= position
              || (partOf(given, key) % 2 == 0 && partOf(given, key) == partOf(given, position));
      case CHUNKS -> Math.floorDiv(position - firstKey, given[0]) == (key - firstKey) / given[0];
      case SHARED_PREFIX ->
          position >= 0 && (key < given[1] || partOf(given, key) == partOf(given, position));
      case FIRST_AND_WINDOW -> key - firstKey < given[0] || key >= position - given[1];
      default -> isListed(key);
    };
  }

  private boolean isListed(int key) {
    int count = data.rangesPerQuery();
    int first = ((spec.masks.ranges.rows().length == 1 ? 0 : row) * spec.queries + query) * count;
    for (int range = first; range < first + count; range++) {
      if (key >= data.ranges[2 * range] && key < data.ranges[2 * range + 1]) {
        return true;
      }
    }
    return false;
  }

  /** Puts NaN wherever the manual says that padding may hold anything. */
  static void poisonPadding(CaseInputs inputs) {
    AttentionCase spec = inputs.spec;
    boolean listed = inputs.masks.hasTable();
    for (int row = 0; row < spec.batch; row++) {
      boolean[] isRealKey = new boolean[spec.keys];
      for (int query = 0; query < spec.queries; query++) {
        var mask = new ReferenceMask(inputs, row, query);
        for (int key = 0; key < spec.keys; key++) {
          isRealKey[key] |= listed ? mask.seesWithoutTensors(key) : mask.isRealInDocument(key);
        }
        boolean isReal =
            (listed || spec.masks.keyMask != null)
                ? IntStream.range(0, spec.keys).anyMatch(mask::seesWithoutTensors)
                : mask.firstKey < mask.endKey;
        if (!isReal) {
          poison(inputs.q, row * spec.queries + query, spec.heads * spec.dim);
          poison(inputs.dout, row * spec.queries + query, spec.heads * spec.valueDim);
        }
      }
      for (int key = 0; key < spec.keys; key++) {
        if (!isRealKey[key]) {
          poison(inputs.k, row * spec.keys + key, spec.kvHeads * spec.dim);
          poison(inputs.v, row * spec.keys + key, spec.kvHeads * spec.valueDim);
        }
      }
    }
  }

  private static void poison(float[] values, int token, int width) {
    Arrays.fill(values, token * width, (token + 1) * width, Float.NaN);
  }
}
