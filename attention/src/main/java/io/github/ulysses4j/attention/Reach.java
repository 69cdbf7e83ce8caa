package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.TokenLayout.Chunk;
import io.github.ulysses4j.attention.internal.Band;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Which keys a chunk of queries can see at all, by the causal mask, the window and the documents.
 * Every rank works this out alike. The block mask is left to the kernel, since it may be on a GPU.
 */
record Reach(Band band, @Nullable Documents documents) {
  /** Consecutive queries and consecutive keys, neither empty. */
  record Block(Chunk queries, Chunk keys) {}

  /** The positions from {@code start} to before {@code end}. */
  record Span(long start, long end) {
    Chunk of(Chunk chunk) {
      return chunk.within(start, end);
    }
  }

  static Reach of(Problem problem) {
    TokenLayout layout = problem.layout();
    return new Reach(
        Band.of(problem.options(), layout.length(), layout.keys().length()),
        problem.options().packedDocuments());
  }

  Reach withoutDocuments() {
    return new Reach(band, null);
  }

  Span keysSeenBy(Chunk queries) {
    return span(band, queries);
  }

  List<Block> between(List<Chunk> queries, List<Chunk> keys) {
    var blocks = new ArrayList<Block>();
    for (Chunk rows : queries) {
      for (Chunk columns : keys) {
        var block =
            new Block(span(band.reversed(), columns).of(rows), keysSeenBy(rows).of(columns));
        if (block.queries().length() > 0 && block.keys().length() > 0) {
          blocks.add(block);
        }
      }
    }
    return blocks;
  }

  private Span span(Band direction, Chunk from) {
    if (from.length() == 0) {
      return new Span(0, 0);
    }
    long start = direction.start(from.start());
    long end = direction.end(from.end());
    return documents == null
        ? new Span(start, end)
        : new Span(
            Math.max(start, documents.earliestStart(from.start())),
            Math.min(end, documents.latestEnd(from.end() - 1)));
  }
}
