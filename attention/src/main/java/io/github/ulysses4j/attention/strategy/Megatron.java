package io.github.ulysses4j.attention.strategy;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.internal.Allocator;
import io.github.ulysses4j.attention.internal.AttentionProblem;
import io.github.ulysses4j.attention.internal.BackwardInputs;
import io.github.ulysses4j.attention.internal.ForwardResult;
import io.github.ulysses4j.attention.internal.Kv;
import io.github.ulysses4j.attention.internal.Qkv;
import io.github.ulysses4j.attention.shape.HeadRange;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import org.jspecify.annotations.Nullable;

/**
 * A baseline with the traffic of Megatron's sequence parallelism (Korthikanti et al., 2022). Every
 * rank all-gathers Q, K and V, and computes its share of the heads. Its output is zero for the
 * other heads, and a reduce-scatter gives each rank its own tokens. The backward pass mirrors this.
 */
final class Megatron implements StrategyProgram {
  private final RankGroup group;
  private final HeadSplit split;
  private final HeadRange heads;
  private final HeadRange kvHeads;
  private final OneRank attention;
  private final HeadAllToAll queryAllToAll;
  private final HeadAllToAll kvAllToAll;

  /** A row statistic goes only to the rank that computes its head. */
  private final HeadAllToAll statisticAllToAll;

  private @Nullable Qkv kept;

  Megatron(AttentionProblem problem) {
    group = RankGroup.allRanks(problem.layout(), problem.rank());
    split = HeadSplit.of(problem.shape(), group.size(), 1);
    heads = split.queryHeads(group.me());
    kvHeads = split.kvHeads(group.me());
    attention = new OneRank(problem, heads);
    queryAllToAll = new HeadAllToAll(group.queries(), _ -> HeadRange.all(split.heads()));
    kvAllToAll = new HeadAllToAll(group.keys(), _ -> HeadRange.all(split.kvHeads()));
    statisticAllToAll = new HeadAllToAll(group.queries(), split::queryHeads);
  }

  @Override
  public void forward(PassContext context, Qkv shard, ForwardResult into) {
    // 1. All-gather: [batch, seq / P, heads, dim] becomes [batch, seq, heads, dim].
    var allGather = new Exchange(context, group);
    Qkv whole = gather(allGather, shard);
    allGather.startAllToAll().await();

    // 2. Attention on [batch, seq, heads / P, dim].
    Tensor out = context.zero(queryAllToAll.allocateByHeads(group, into.out(), context));
    Tensor lse = statisticAllToAll.allocateByHeads(group, into.lse(), context);
    if (heads.count() > 0) {
      attention.forward(context, myHeads(whole), new ForwardResult(heads.of(out), lse));
    }
    context.release(whole.q(), whole.k(), whole.v()); // unless they are kept
    kept = context.keepsForBackward() ? whole : null;

    // 3. Reduce-scatter: [batch, seq, heads, dim] becomes [batch, seq / P, heads, dim].
    var reduceScatter = new Exchange(context, group);
    queryAllToAll.addToTokens(reduceScatter, out, context.zero(into.out()));
    statisticAllToAll.toTokens(reduceScatter, lse, into.lse());
    reduceScatter.startAllToAll().await();
  }

  @Override
  public void backward(PassContext context, Qkv shard, BackwardInputs upstream, Gradients into) {
    // 1. All-gather of dO, and of Q, K and V if they were not kept.
    var allGather = new Exchange(context, group);
    Qkv whole = kept == null ? gather(allGather, shard) : kept;
    Tensor dout = queryAllToAll.toHeads(allGather, upstream.dout(), context);
    Tensor lse = statisticAllToAll.toHeads(allGather, upstream.lse(), context);
    Tensor delta = statisticAllToAll.toHeads(allGather, upstream.delta(), context);
    allGather.startAllToAll().await();

    // 2. Attention, backward. Only one rank's term of each sum is not zero, so the sums are exact
    // in the inputs' type. The exception is a KV head that ranks share, which needs f32.
    DType dkvType = split.replicatesKvHeads() ? F32 : dout.dtype();
    Tensor dq = context.zero(context.allocate(dout.dtype(), whole.q().shape()));
    Kv dkv = whole.kv().like(context, dkvType, group.keys().total()).map(context::zero);
    if (heads.count() > 0) {
      attention.backward(
          context,
          myHeads(whole),
          new BackwardInputs(heads.of(dout), lse, delta),
          dkv.map(kvHeads::of).withDq(heads.of(dq)));
    }
    context.release(whole.q(), whole.k(), whole.v(), dout, lse, delta);

    // 3. Reduce-scatter of dQ, dK and dV.
    var reduceScatter = new Exchange(context, group);
    Kv sums = Kv.of(into).map(each -> context.zero(context.bufferFor(each, dkvType)));
    queryAllToAll.addToTokens(reduceScatter, dq, context.zero(into.dq()));
    dkv.zip(sums, (all, sum) -> kvAllToAll.addToTokens(reduceScatter, all, sum));
    reduceScatter.startAllToAll().await();
    Kv.of(into).zip(sums, context::writeBack);
  }

  private Qkv gather(Exchange allGather, Qkv shard) {
    Allocator allocator = allGather.context::allocateKept;
    Tensor q = queryAllToAll.toHeads(allGather, shard.q(), allocator);
    return shard.kv().map(each -> kvAllToAll.toHeads(allGather, each, allocator)).withQueries(q);
  }

  private Qkv myHeads(Qkv whole) {
    return whole.kv().map(kvHeads::of).withQueries(heads.of(whole.q()));
  }
}
