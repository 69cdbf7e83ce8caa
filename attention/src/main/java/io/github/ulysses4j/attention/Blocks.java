package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.SequenceLayout.Chunk;
import io.github.ulysses4j.attention.internal.Band;
import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.List;

/**
 * Cuts the score matrix between two ranks' tokens into the rectangles that a kernel is called on.
 */
record Blocks(SequenceLayout layout, AttentionOptions options) {
  /** Consecutive queries of one rank, and consecutive keys of another. */
  record Block(Chunk queries, Chunk keys) {
    Tensor queriesOf(Tensor shard) {
      return queries.inShard(shard, 1);
    }

    Tensor statisticsOf(Tensor shard) {
      return queries.inShard(shard, 2);
    }

    Tensor keysOf(Tensor shard) {
      return keys.inShard(shard, 1);
    }
  }

  /** Returns the blocks, without the queries and keys that the causal mask and window part. */
  List<Block> between(int queryRank, int keyRank) {
    Band band = Band.of(options, layout.length(), layout.keys().length());
    var blocks = new ArrayList<Block>();
    for (Chunk queries : layout.chunks(queryRank)) {
      for (Chunk keys : layout.keys().chunks(keyRank)) {
        var block =
            new Block(reached(queries, band.reversed(), keys), reached(keys, band, queries));
        if (block.queries().length() > 0 && block.keys().length() > 0) {
          blocks.add(block);
        }
      }
    }
    return blocks;
  }

  /** Returns the part of a chunk that the band reaches from another. */
  private static Chunk reached(Chunk chunk, Band band, Chunk from) {
    long chunkEnd = chunk.start() + chunk.length();
    long start = Math.clamp(band.start(from.start()), chunk.start(), chunkEnd);
    long end = Math.clamp(band.end(from.start() + from.length()), start, chunkEnd);
    return new Chunk(start, end - start, chunk.localStart() + start - chunk.start());
  }

  /** Returns the call on one block of two ranks' shards. It leaves the sinks to the strategy. */
  AttentionCall call(Block block, Tensor q, Tensor k, Tensor v) {
    return AttentionCall.of(
            block.queriesOf(q), block.keysOf(k), block.keysOf(v), options.withoutSinks())
        .withQueries(block.queries().start(), layout.length())
        .withKeys(block.keys().start(), layout.keys().length());
  }

  /** Returns a call on no keys. Its result holds just the sinks, for blocks to be merged into. */
  AttentionCall sinksOnly(Chunk queries, Qkv mine) {
    return AttentionCall.of(
            queries.inShard(mine.q(), 1), mine.k().slice(1, 0, 0), mine.v().slice(1, 0, 0), options)
        .withQueries(queries.start(), layout.length())
        .withKeys(0, layout.keys().length());
  }
}
