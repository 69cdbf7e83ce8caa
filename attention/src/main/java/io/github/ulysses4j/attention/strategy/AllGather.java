package io.github.ulysses4j.attention.strategy;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.internal.AttentionProblem;
import io.github.ulysses4j.attention.internal.BackwardInputs;
import io.github.ulysses4j.attention.internal.ForwardResult;
import io.github.ulysses4j.attention.internal.Kv;
import io.github.ulysses4j.attention.internal.Qkv;
import io.github.ulysses4j.attention.shape.HeadRange;
import io.github.ulysses4j.attention.shape.TokenRange;
import io.github.ulysses4j.memory.Tensor;

/**
 * Context parallelism by all-gather, as in the training of Llama 3 (Grattafiori et al., 2024). Each
 * rank keeps its queries and attends over the whole of K and V, so no partial results are merged. K
 * and V are gathered one group of KV heads at a time, in a {@link Pipeline}. The backward pass
 * gathers them again, and reduce-scatters their gradients in f32.
 */
final class AllGather implements StrategyProgram {
  private final AttentionProblem problem;
  private final RankGroup group;
  private final int stages;

  AllGather(AttentionProblem problem, int stages) {
    this.problem = problem;
    this.group = RankGroup.allRanks(problem.layout(), problem.rank());
    this.stages = stages;
  }

  @Override
  public void forward(PassContext context, Qkv shard, ForwardResult into) {
    var allKeys = new TokenRange(0, group.keys().total(), 0);
    Pipeline.run(
        context,
        group,
        stages,
        // 1. All-gather: K and V go from [batch, seq / P, kvHeads, dim] to [batch, seq, ...].
        (stage, allGather) ->
            shard.kv().map(kv -> kvAllToAll(stage).toHeads(allGather, kv, context)),
        // 2. Attention of this rank's queries over all keys.
        (stage, kv) -> {
          HeadRange heads = queryHeads(stage);
          Qkv qkv = kv.withQueries(heads.of(shard.q()));
          ForwardResult result = into.map(heads::of);
          new BlockAttention(problem, heads)
              .write(context, group.myQueries(), allKeys, qkv, true, result);
          context.release(kv.tensors());
          return result;
        },
        // The output is on the right rank already.
        (_, _, _) -> {});
  }

  @Override
  public void backward(PassContext context, Qkv shard, BackwardInputs upstream, Gradients into) {
    Kv sums = Kv.of(into).map(each -> context.zero(context.bufferFor(each, F32)));
    Pipeline.run(
        context,
        group,
        stages,
        // 1. All-gather, as in the forward pass.
        (stage, allGather) ->
            shard.kv().map(kv -> kvAllToAll(stage).toHeads(allGather, kv, context)),
        // 2. Attention, backward. It gives this rank's part of dK and dV, [batch, seq, ...].
        (stage, kv) -> {
          HeadRange heads = queryHeads(stage);
          Tensor dq = context.zero(context.bufferFor(heads.of(into.dq()), F32));
          Kv dkv = kv.like(context, F32, group.keys().total()).map(context::zero);
          new BlockAttention(problem, heads)
              .addGradients(
                  context,
                  group.myQueries(),
                  group.keys().joined(),
                  kv.withQueries(heads.of(shard.q())),
                  upstream.map(heads::of),
                  dkv.withDq(dq));
          context.release(kv.tensors());
          context.writeBack(heads.of(into.dq()), dq);
          return dkv;
        },
        // 3. Reduce-scatter: dK and dV become [batch, seq / P, kvHeads, dim].
        (stage, dkv, reduceScatter) ->
            dkv.zip(
                sums, (whole, sum) -> kvAllToAll(stage).addToTokens(reduceScatter, whole, sum)));
    Kv.of(into).zip(sums, context::writeBack);
  }

  private HeadRange kvHeads(int stage) {
    return HeadRange.all(problem.shape().kvHeads()).part(stage, stages);
  }

  private HeadRange queryHeads(int stage) {
    AttentionShape shape = problem.shape();
    return HeadRange.all(shape.heads()).using(kvHeads(stage), shape.heads() / shape.kvHeads());
  }

  private HeadAllToAll kvAllToAll(int stage) {
    return new HeadAllToAll(group.keys(), _ -> kvHeads(stage));
  }
}
