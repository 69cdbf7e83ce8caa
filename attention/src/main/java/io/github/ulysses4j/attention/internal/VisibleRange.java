package io.github.ulysses4j.attention.internal;

import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Finds the keys that a range of queries can see, under the causal mask, the sliding window and the
 * packed documents. Every rank gets the same answers. The block mask is left to the kernel, since
 * it may be in GPU memory.
 */
public record VisibleRange(Band band, @Nullable Documents documents) {
  /** A rectangle of the score matrix. */
  public record Block(TokenRange queries, TokenRange keys) {}

  /** The positions from {@code start} to before {@code end}. */
  public record Positions(long start, long end) {
    public TokenRange of(TokenRange chunk) {
      return chunk.within(start, end);
    }
  }

  public VisibleRange withoutDocuments() {
    return new VisibleRange(band, null);
  }

  public Positions keysSeenBy(TokenRange queries) {
    return seenFrom(band, queries);
  }

  /** Returns a block for each pair of ranges with a visible key, trimmed to what is visible. */
  public List<Block> blocks(List<TokenRange> queries, List<TokenRange> keys) {
    var blocks = new ArrayList<Block>();
    for (TokenRange rows : queries) {
      for (TokenRange columns : keys) {
        var block =
            new Block(seenFrom(band.reversed(), columns).of(rows), keysSeenBy(rows).of(columns));
        if (block.queries().length() > 0 && block.keys().length() > 0) {
          blocks.add(block);
        }
      }
    }
    return blocks;
  }

  /** Returns the visible pairs of a block for one head, over all batch rows. */
  public double pairs(Block block, long batch) {
    TokenRange rows = block.queries();
    if (documents == null) {
      return (double) batch * inBand(rows, block.keys());
    }
    double pairs = 0;
    for (long row = 0; row < batch; row++) {
      for (long at = rows.start(); at < rows.end(); at = documents.end(row, at)) {
        var document = new Positions(documents.start(row, at), documents.end(row, at));
        pairs += inBand(document.of(rows), document.of(block.keys()));
      }
    }
    return pairs;
  }

  private double inBand(TokenRange rows, TokenRange keys) {
    return below(rows, keys, band.highest() + 1) - below(rows, keys, band.lowest());
  }

  /** Counts the pairs whose key is less than {@code distance} ahead of their query. */
  private static double below(TokenRange rows, TokenRange keys, long distance) {
    // Query i has first + i such keys, clamped between 0 and the number of keys.
    long first = Math.clamp(rows.start() + distance - keys.start(), -rows.length(), keys.length());
    double from = (double) Math.max(0, first);
    double to = (double) Math.clamp(first + rows.length(), 0, keys.length());
    double full = (double) Math.max(0, first + rows.length() - keys.length());
    return (to - from) * (from + to - 1) / 2 + full * (double) keys.length();
  }

  private Positions seenFrom(Band direction, TokenRange from) {
    if (from.length() == 0) {
      return new Positions(0, 0);
    }
    long start = direction.start(from.start());
    long end = direction.end(from.end());
    return documents == null
        ? new Positions(start, end)
        : new Positions(
            Math.max(start, documents.earliestStart(from.start())),
            Math.min(end, documents.latestEnd(from.end() - 1)));
  }
}
