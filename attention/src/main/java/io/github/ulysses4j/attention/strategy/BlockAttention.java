package io.github.ulysses4j.attention.strategy;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.internal.AttentionProblem;
import io.github.ulysses4j.attention.internal.BackwardInputs;
import io.github.ulysses4j.attention.internal.ForwardResult;
import io.github.ulysses4j.attention.internal.Kv;
import io.github.ulysses4j.attention.internal.Qkv;
import io.github.ulysses4j.attention.mask.VisibleRange;
import io.github.ulysses4j.attention.shape.HeadRange;
import io.github.ulysses4j.attention.shape.TokenRange;
import java.util.List;

/**
 * Attention between one shard of queries and one shard of keys. It calls the kernel once for each
 * rectangle of the score matrix, trimmed to the {@link VisibleRange}. Partial results are merged in
 * f32, through their log-sum-exp.
 */
final class BlockAttention {
  private static final TokenRange NO_KEYS = new TokenRange(0, 0, 0);

  private final AttentionProblem problem;
  private final HeadRange heads;
  private final AttentionOptions withoutSinks;

  BlockAttention(AttentionProblem problem, HeadRange heads) {
    this.problem = problem;
    this.heads = heads;
    withoutSinks = problem.options().withoutSinks();
  }

  /**
   * Allocates an f32 result that is large enough for any one of these ranges of queries. It is
   * empty if the kernel merges by itself.
   */
  ForwardResult allocatePartial(PassContext context, List<TokenRange> queries) {
    long longest = queries.stream().mapToLong(TokenRange::length).max().orElse(0);
    long tokens = context.kernelMerges() ? 0 : longest;
    AttentionShape shape = problem.shape();
    return ForwardResult.allocate(
        context, F32, shape.batch(), tokens, heads.count(), shape.valueDim());
  }

  /** Overwrites every row of the result with attention over one range of keys. */
  void write(
      PassContext context,
      List<TokenRange> queries,
      TokenRange keys,
      Qkv shards,
      boolean withSinks,
      ForwardResult into) {
    AttentionOptions options = withSinks ? problem.options() : withoutSinks;
    for (TokenRange rows : queries) {
      TokenRange visible = problem.visible().seenSpan(keys, rows);
      context.forward(call(rows, visible, shards, options), into.map(rows::of));
    }
  }

  /** As {@link #write}, over any number of ranges of keys. */
  void writeFirstBlock(
      PassContext context,
      List<TokenRange> queries,
      List<TokenRange> keys,
      Qkv shards,
      boolean withSinks,
      ForwardResult merged,
      ForwardResult partial) {
    write(context, queries, keys.isEmpty() ? NO_KEYS : keys.getFirst(), shards, withSinks, merged);
    mergeBlock(context, queries, keys.stream().skip(1).toList(), shards, merged, partial);
  }

  /** Merges attention over more keys into {@code merged}, through {@code partial} if need be. */
  void mergeBlock(
      PassContext context,
      List<TokenRange> queries,
      List<TokenRange> keys,
      Qkv shards,
      ForwardResult merged,
      ForwardResult partial) {
    for (VisibleRange.Block block : problem.visible().blocks(queries, keys)) {
      TokenRange rows = block.queries();
      AttentionCall call = call(rows, block.keys(), shards, withoutSinks);
      if (context.kernelMerges()) {
        context.forwardAndMerge(call, merged.map(rows::of));
      } else {
        ForwardResult result = partial.tokens(0, rows.length());
        context.forward(call, result);
        context.merge(merged.map(rows::of), result);
      }
    }
  }

  /** Adds what these queries and keys contribute to the f32 gradients of their shards. */
  void addGradients(
      PassContext context,
      List<TokenRange> queries,
      List<TokenRange> keys,
      Qkv shards,
      BackwardInputs upstream,
      Gradients sums) {
    for (VisibleRange.Block block : problem.visible().blocks(queries, keys)) {
      TokenRange rows = block.queries();
      context.addGradients(
          call(rows, block.keys(), shards, withoutSinks),
          upstream.map(rows::of),
          Kv.of(sums).map(block.keys()::of).withDq(rows.of(sums.dq())));
    }
  }

  /** Cuts queries in two, so that one half can overlap a pass's first transfer and one its last. */
  static List<List<TokenRange>> halves(List<TokenRange> queries) {
    if (queries.size() != 1) {
      int middle = queries.size() / 2;
      return List.of(queries.subList(0, middle), queries.subList(middle, queries.size()));
    }
    TokenRange only = queries.getFirst();
    long middle = only.start() + only.length() / 2;
    return List.of(
        List.of(only.within(only.start(), middle)), List.of(only.within(middle, only.end())));
  }

  private AttentionCall call(
      TokenRange queries, TokenRange keys, Qkv shards, AttentionOptions options) {
    return problem
        .call(shards.kv().map(keys::of).withQueries(queries.of(shards.q())), heads, options)
        .withQueries(queries.start(), problem.layout().length())
        .withKeys(keys.start(), problem.layout().keys().length());
  }
}
