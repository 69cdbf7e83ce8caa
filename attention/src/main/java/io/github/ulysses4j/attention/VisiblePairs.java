package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.internal.Band;
import io.github.ulysses4j.attention.internal.BlockMask;

/** Counts the query-key pairs that the masks leave, in time linear in the length and the mask. */
final class VisiblePairs {
  private final AttentionOptions options;
  private final long queries;
  private final long keys;
  private final Band band;

  VisiblePairs(AttentionOptions options, long queries, long keys) {
    this.options = options;
    this.queries = queries;
    this.keys = keys;
    this.band = Band.of(options, queries, keys);
  }

  double count(long batch, int heads) {
    BlockMask mask = BlockMask.of(options);
    double pairs = 0;
    for (long row = 0; row < batch; row++) {
      if (mask == null) {
        pairs += heads * inBand(row);
      } else if (mask.headStride() == 0) {
        pairs += heads * inBlocks(row, mask, 0);
      } else {
        for (int head = 0; head < heads; head++) {
          pairs += inBlocks(row, mask, head);
        }
      }
    }
    return pairs;
  }

  private double inBand(long row) {
    double pairs = 0;
    for (long query = 0; query < queries; query++) {
      pairs += (double) Math.max(0, end(row, query) - start(row, query));
    }
    return pairs;
  }

  private double inBlocks(long row, BlockMask mask, int head) {
    int size = mask.blockSize();
    // For the present block of queries: how many blocks before each block of keys are visible.
    int[] before = new int[Math.toIntExact(Math.ceilDiv(keys, size) + 2)];
    double pairs = 0;
    for (long query = 0; query < queries; query++) {
      if (query % size == 0) {
        for (int block = 0; block < before.length - 2; block++) {
          before[block + 1] = before[block] + (mask.shows(head, query / size, block) ? 1 : 0);
        }
      }
      long start = start(row, query);
      long end = end(row, query);
      if (start < end) {
        pairs += (double) (visibleBefore(end, before, size) - visibleBefore(start, before, size));
      }
    }
    return pairs;
  }

  private static long visibleBefore(long key, int[] before, int size) {
    int block = (int) (key / size);
    return (long) before[block] * size + (key % size) * (before[block + 1] - before[block]);
  }

  private long start(long row, long query) {
    return Math.max(band.start(query), options.documentStart(row, query));
  }

  private long end(long row, long query) {
    return Math.min(Math.min(band.end(query + 1), keys), options.documentEnd(row, query));
  }
}
