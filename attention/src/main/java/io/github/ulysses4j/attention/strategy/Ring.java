package io.github.ulysses4j.attention.strategy;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.internal.AttentionProblem;
import io.github.ulysses4j.attention.internal.BackwardInputs;
import io.github.ulysses4j.attention.internal.ForwardResult;
import io.github.ulysses4j.attention.internal.Kv;
import io.github.ulysses4j.attention.internal.Qkv;
import io.github.ulysses4j.attention.shape.HeadRange;
import io.github.ulysses4j.attention.shape.TokenRange;
import io.github.ulysses4j.memory.Tensor;
import java.util.List;
import java.util.stream.Stream;

/**
 * Ring Attention (Liu et al., 2023). Each rank keeps its queries, {@code [batch, seq / P, heads,
 * dim]}, while shards of K and V, {@code [batch, seq / P, kvHeads, dim]}, go around the ring. At
 * step {@code s} a rank attends over the shard of the rank {@code s} places before it, and
 * meanwhile passes that shard on. {@link RingHops} decides which keys each hop carries. The hop
 * after the last step is empty, so nothing awaits it.
 */
final class Ring implements StrategyProgram {
  private final RankGroup ring;
  private final BlockAttention blocks;
  private final RingHops hops;

  Ring(AttentionProblem problem, RankGroup ring, HeadRange heads) {
    this.ring = ring;
    blocks = new BlockAttention(problem, heads);
    hops = new RingHops(ring, problem);
  }

  @Override
  public void forward(PassContext context, Qkv shard, ForwardResult into) {
    List<TokenRange> queries = ring.myQueries();
    var merged = new ForwardResult(context.bufferFor(into.out(), F32), into.lse());
    ForwardResult partial = blocks.allocatePartial(context, queries);
    var kvBuffers = new RingBuffers(context, ring, 2, shard.k().dtype(), shard.kv());

    Exchange nextKv = hops.hop(context, 1, kvBuffers.load(shard.kv()), kvBuffers).start();
    blocks.writeFirstBlock(context, queries, ring.myKeys(), shard, true, merged, partial);
    for (int step = 1; step < ring.size(); step = context.stepAfter(step, ring.size())) {
      nextKv.await();
      context.beginStep(step, ring.size());
      Kv kv = kvBuffers.at(step);
      nextKv = hops.hop(context, step + 1, kv, kvBuffers).start();
      blocks.mergeBlock(context, queries, keysAt(step), kv.withQueries(shard.q()), merged, partial);
    }

    kvBuffers.release();
    context.release(partial.tensors());
    context.writeBack(into.out(), merged.out());
  }

  /**
   * K and V go around the ring again. The f32 sums of dK and dV follow them one step behind, and
   * each rank adds its contribution. The last rank that sees a key sends its sums straight to the
   * key's owner. A rank computes half of its own block first and half last, to overlap the first
   * hop and the last.
   */
  @Override
  public void backward(PassContext context, Qkv shard, BackwardInputs upstream, Gradients into) {
    Tensor dq = context.bufferFor(into.dq(), F32);
    Kv ownDkv = Kv.of(into).map(each -> context.bufferFor(each, F32));
    var kvBuffers = new RingBuffers(context, ring, 2, shard.k().dtype(), shard.kv());
    var dkvBuffers = new RingBuffers(context, ring, 2, F32, shard.kv()); // one computed, one sent
    var dkvReceived = new RingBuffers(context, ring, 1, F32, shard.kv());
    RingBuffers dkvReturned =
        hops.gradientsMayReturnEarly()
            ? new RingBuffers(context, ring, 1, F32, shard.kv())
            : dkvReceived;
    List<List<TokenRange>> halves = BlockAttention.halves(ring.myQueries());

    Exchange nextKv = hops.hop(context, 1, kvBuffers.load(shard.kv()), kvBuffers).start();
    Gradients own = ownDkv.map(context::zero).withDq(context.zero(dq));
    blocks.addGradients(context, halves.getFirst(), ring.myKeys(), shard, upstream, own);
    var previousDkv = new Exchange(context, ring);
    for (int step = 1; step < ring.size(); step = context.stepAfter(step, ring.size())) {
      nextKv.await();
      context.beginStep(step, ring.size());
      Kv kv = kvBuffers.at(step);
      nextKv = hops.hop(context, step + 1, kv, kvBuffers).start();

      Kv dkv = dkvBuffers.at(step);
      List<TokenRange> present = hops.keysOnHop(step, ring.before(step));
      present.forEach(rows -> dkv.map(rows::of).map(context::zero));
      Qkv qkv = kv.withQueries(shard.q());
      blocks.addGradients(context, ring.myQueries(), keysAt(step), qkv, upstream, dkv.withDq(dq));

      previousDkv.await();
      if (step > 1) {
        add(context, present, dkv, dkvReceived.at(step));
      }
      Kv returned = dkvReturned.at(0);
      previousDkv = hops.hop(context, step + 1, dkv, dkvReceived);
      List<TokenRange> finished = hops.returnToOwners(previousDkv, step, dkv, returned);
      previousDkv.then(() -> add(context, finished, ownDkv, returned)).start();
    }
    context.beginPhase();
    blocks.addGradients(context, halves.getLast(), ring.myKeys(), shard, upstream, own);
    previousDkv.await();

    Stream.of(kvBuffers, dkvBuffers, dkvReceived, dkvReturned).forEach(RingBuffers::release);
    context.writeBack(into.dq(), dq);
    Kv.of(into).zip(ownDkv, context::writeBack);
  }

  private List<TokenRange> keysAt(int step) {
    return ring.keys().of(ring.before(step));
  }

  private static void add(PassContext context, List<TokenRange> keys, Kv sum, Kv term) {
    keys.forEach(rows -> sum.map(rows::of).zip(term.map(rows::of), context::add));
  }
}
