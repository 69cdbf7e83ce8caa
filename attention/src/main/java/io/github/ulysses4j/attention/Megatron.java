package io.github.ulysses4j.attention;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import org.jspecify.annotations.Nullable;

/**
 * A baseline with the traffic of Megatron's sequence parallelism (Korthikanti et al., 2022). Every
 * rank gathers all of Q, K and V, and computes its share of the heads. Its output is zero for the
 * other heads, and a reduce-scatter brings each rank its tokens. The backward pass mirrors the two.
 */
final class Megatron implements Algorithm {
  private final Team team;
  private final HeadSplit split;
  private final Heads heads;
  private final Heads kvHeads;
  private final OneRank kernel;
  private final Division allQueries;
  private final Division allKeys;

  /** For the row statistics, which only the rank with their head needs. */
  private final Division byHead;

  private @Nullable Qkv kept;

  Megatron(Problem problem) {
    team = Team.everyone(problem);
    split = HeadSplit.of(problem.shape(), team.size(), 1);
    heads = split.queryHeads(team.me());
    kvHeads = split.kvHeads(team.me());
    kernel = new OneRank(problem, heads);
    allQueries = new Division(team.queries(), _ -> Heads.all(split.heads()));
    allKeys = new Division(team.keys(), _ -> Heads.all(split.kvHeads()));
    byHead = new Division(team.queries(), split::queryHeads);
  }

  @Override
  public void forward(Work work, Qkv mine, AttentionOutput into) {
    var incoming = new Exchange(work, team);
    Qkv whole = gather(incoming, mine);
    incoming.startAllToAll().await();

    Tensor out = work.zero(allQueries.allocateByHeads(team, into.out(), into.out().dtype(), work));
    Tensor lse = byHead.allocateByHeads(team, into.lse(), F32, work);
    if (heads.count() > 0) {
      kernel.forward(work, share(whole), AttentionOutput.of(heads.of(out), lse));
    }
    work.release(whole.q(), whole.k(), whole.v());
    kept = work.keeps() ? whole : null;

    var outgoing = new Exchange(work, team);
    allQueries.addToTokens(outgoing, out, work.zero(into.out()));
    byHead.toTokens(outgoing, lse, into.lse());
    outgoing.startAllToAll().await();
  }

  /** All terms of a sum but one are zero, except for a KV head that ranks share: that takes f32. */
  @Override
  public void backward(Work work, Qkv mine, Upstream up, Gradients into) {
    var incoming = new Exchange(work, team);
    Qkv whole = kept == null ? gather(incoming, mine) : kept;
    Tensor dout = allQueries.toHeads(incoming, up.dout(), work);
    Tensor lse = byHead.toHeads(incoming, up.lse(), work);
    Tensor delta = byHead.toHeads(incoming, up.delta(), work);
    incoming.startAllToAll().await();

    DType sums = split.replicatesKvHeads() ? F32 : dout.dtype();
    Tensor dq = work.zero(work.allocate(dout.dtype(), whole.q().shape()));
    Kv dkv = whole.kv().like(work, sums, team.keys().total()).map(work::zero);
    if (heads.count() > 0) {
      var upstream = new Upstream(heads.of(dout), lse, delta);
      kernel.backward(work, share(whole), upstream, dkv.map(kvHeads::of).withDq(heads.of(dq)));
    }
    work.release(whole.q(), whole.k(), whole.v(), dout, lse, delta);

    var outgoing = new Exchange(work, team);
    Kv home = Kv.of(into).map(each -> work.zero(work.standIn(each, sums)));
    allQueries.addToTokens(outgoing, dq, work.zero(into.dq()));
    dkv.with(home, (all, sum) -> allKeys.addToTokens(outgoing, all, sum));
    outgoing.startAllToAll().await();
    Kv.of(into).with(home, work::settle);
  }

  private Qkv gather(Exchange incoming, Qkv mine) {
    Tensor q = allQueries.toHeads(incoming, mine.q(), incoming.work::keep);
    return allKeys.toHeads(incoming, mine.kv(), incoming.work::keep).withQueries(q);
  }

  private Qkv share(Qkv whole) {
    return whole.kv().map(kvHeads::of).withQueries(heads.of(whole.q()));
  }
}
