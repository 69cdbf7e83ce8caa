package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.Algorithm.Upstream;
import io.github.ulysses4j.attention.TokenLayout.Chunk;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.List;

/**
 * Attention between the chunks of one shard of queries and one of keys. It calls the kernel on each
 * rectangle of the score matrix, without the queries and keys that are out of each other's {@link
 * Reach}. Partial results merge in f32, through the log-sum-exp.
 */
final class Blocks {
  private static final Chunk NO_KEYS = new Chunk(0, 0, 0);

  private final Problem problem;
  private final Heads heads;
  private final Reach reach;
  private final AttentionOptions withoutSinks;

  Blocks(Problem problem, Heads heads) {
    this.problem = problem;
    this.heads = heads;
    reach = Reach.of(problem);
    withoutSinks = problem.options().withoutSinks();
  }

  /** Allocates room for the result of any one of these chunks of queries. */
  AttentionOutput allocatePartial(Work work, List<Chunk> queries) {
    long longest = queries.stream().mapToLong(Chunk::length).max().orElse(0);
    AttentionShape shape = problem.shape();
    return AttentionOutput.allocate(
        work, DType.F32, shape.batch(), longest, heads.count(), shape.valueDim());
  }

  /** Writes every row of a shard's result over one chunk of keys, and the sinks if asked. */
  void write(
      Work work, List<Chunk> queries, Chunk keys, Qkv shards, boolean sinks, AttentionOutput into) {
    AttentionOptions options = sinks ? problem.options() : withoutSinks;
    for (Chunk rows : queries) {
      work.forward(
          call(rows, reach.keysSeenBy(rows).of(keys), shards, options),
          into.tokens(rows.localStart(), rows.length()));
    }
  }

  /** As {@link #write}, over any number of chunks of keys. */
  void begin(
      Work work,
      List<Chunk> queries,
      List<Chunk> keys,
      Qkv shards,
      boolean sinks,
      AttentionOutput merged,
      AttentionOutput partial) {
    write(work, queries, keys.isEmpty() ? NO_KEYS : keys.getFirst(), shards, sinks, merged);
    extend(work, queries, keys.stream().skip(1).toList(), shards, merged, partial);
  }

  /** Merges more keys into a result. */
  void extend(
      Work work,
      List<Chunk> queries,
      List<Chunk> keys,
      Qkv shards,
      AttentionOutput merged,
      AttentionOutput partial) {
    for (Reach.Block block : reach.between(queries, keys)) {
      Chunk rows = block.queries();
      AttentionOutput result = partial.tokens(0, rows.length());
      work.forward(call(rows, block.keys(), shards, withoutSinks), result);
      work.merge(merged.tokens(rows.localStart(), rows.length()), result);
    }
  }

  /** Adds what these queries and keys contribute to the f32 gradients of their shards. */
  void addGradients(
      Work work, List<Chunk> queries, List<Chunk> keys, Qkv shards, Upstream up, Gradients sums) {
    for (Reach.Block block : reach.between(queries, keys)) {
      Chunk rows = block.queries();
      work.backward(
          call(rows, block.keys(), shards, withoutSinks),
          up.tokens(rows.localStart(), rows.length()),
          Kv.of(sums).rows(block.keys()).withDq(rows.inShard(sums.dq(), 1)),
          true);
    }
  }

  /** Cuts queries in two, so that one part's work can hide a first transfer and one a last. */
  static List<List<Chunk>> halves(List<Chunk> queries) {
    if (queries.size() != 1) {
      int middle = queries.size() / 2;
      return List.of(queries.subList(0, middle), queries.subList(middle, queries.size()));
    }
    Chunk only = queries.getFirst();
    long middle = only.start() + only.length() / 2;
    return List.of(
        List.of(only.within(only.start(), middle)), List.of(only.within(middle, only.end())));
  }

  private AttentionCall call(Chunk queries, Chunk keys, Qkv shards, AttentionOptions options) {
    Tensor q = queries.inShard(shards.q(), 1);
    return problem
        .call(shards.kv().rows(keys).withQueries(q), heads, options)
        .withQueries(queries.start(), problem.layout().length())
        .withKeys(keys.start(), problem.layout().keys().length());
  }
}
