package io.github.ulysses4j.attention.shape;

import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.List;

/**
 * Consecutive tokens of one shard of the sequence.
 *
 * @param start the global position of the first token
 * @param localStart the index of the first token in its shard
 */
public record TokenRange(long start, long length, long localStart) {
  /** Returns a rank's chunks of a layout. Some may be empty. */
  public static List<TokenRange> of(TokenLayout layout, int rank) {
    var ranges = new ArrayList<TokenRange>(2);
    for (TokenLayout.Chunk chunk : layout.chunks(rank)) {
      ranges.add(new TokenRange(chunk.start(), chunk.length(), chunk.localStart()));
    }
    return ranges;
  }

  /** Returns where a part starts when {@code total} items are split evenly, longer parts first. */
  public static long evenCut(long total, long parts, long part) {
    return part * (total / parts) + Math.min(part, total % parts);
  }

  public long end() {
    return start + length;
  }

  /** Returns the part between two global positions, which may be empty. */
  public TokenRange within(long from, long to) {
    long first = Math.clamp(from, start, end());
    return new TokenRange(first, Math.clamp(to, first, end()) - first, localStart + first - start);
  }

  /** Slices these tokens out of their shard, which has one of the shapes of {@link Axes}. */
  public Tensor of(Tensor shard) {
    return shard.slice(Axes.seq(shard), localStart, length);
  }
}
