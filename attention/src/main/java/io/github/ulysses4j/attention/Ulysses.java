package io.github.ulysses4j.attention;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.HeadExchange.Division;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.List;
import java.util.stream.IntStream;

/**
 * DeepSpeed-Ulysses (Jacobs et al., 2023). One all-to-all turns each rank's tokens of all heads
 * into all tokens of some heads. Any one-rank attention runs on those, and a second all-to-all
 * turns its output back. The backward pass mirrors the two.
 */
final class Ulysses implements Algorithm {
  private final Problem problem;
  private final Communicator world;
  private final AttentionShape shape;
  private final HeadSplit split;
  private final Division queries;
  private final Division keys;

  Ulysses(Problem problem) {
    this.problem = problem;
    world = problem.world();
    shape = problem.shape();
    split = new HeadSplit(shape.heads(), shape.kvHeads(), world.size());
    queries = new Division(problem.layout(), split::queryHeads);
    keys = new Division(problem.layout().keys(), split::kvHeads);
  }

  @Override
  public Staging stage(Qkv mine, Allocator kept) {
    // mine: [batch, seq / ranks, heads, dim]; staged: [batch, seq, heads / ranks, dim]
    var staged =
        new Qkv(
            kept.allocate(shape.dtype(), byHeads(queries, shape.dim())),
            kept.allocate(shape.dtype(), byHeads(keys, shape.dim())),
            kept.allocate(shape.dtype(), byHeads(keys, shape.valueDim())));
    return new Staging(
        staged,
        new HeadExchange(world)
            .toHeads(mine.q(), staged.q(), queries)
            .toHeads(mine.k(), staged.k(), keys)
            .toHeads(mine.v(), staged.v(), keys)
            .plan(kept));
  }

  @Override
  public Runnable forward(Qkv staged, AttentionOutput into, Allocator scratch) {
    var result =
        AttentionOutput.allocate(scratch, shape.dtype(), byHeads(queries, shape.valueDim()));
    Runnable returnOutput =
        new HeadExchange(world)
            .toTokens(result.out(), into.out(), queries)
            .toTokens(result.lse(), into.lse(), queries)
            .plan(scratch);
    return () -> {
      if (hasHeads()) {
        problem.local().forward(call(staged), result);
      }
      returnOutput.run();
    };
  }

  @Override
  public Runnable backward(Qkv staged, Upstream up, Gradients into, Allocator scratch) {
    Tensor dout = scratch.allocate(shape.dtype(), byHeads(queries, shape.valueDim()));
    Tensor lse = scratch.allocate(F32, dout.size(0), dout.size(2), dout.size(1));
    Tensor delta = scratch.allocate(F32, lse.shape());
    Tensor dq = scratch.allocate(shape.dtype(), staged.q().shape());
    Tensor dqSums = scratch.standIn(dq, F32);
    var dk = new KvGradient(staged.k(), into.dk(), scratch);
    var dv = new KvGradient(staged.v(), into.dv(), scratch);
    Runnable fetchUpstream =
        new HeadExchange(world)
            .toHeads(up.dout(), dout, queries)
            .toHeads(up.lse(), lse, queries)
            .toHeads(up.delta(), delta, queries)
            .plan(scratch);
    Runnable returnGradients =
        new HeadExchange(world)
            .toTokens(dq, into.dq(), queries)
            .toTokens(dk.byHeads, dk.fromPeers::get, keys.tokens())
            .toTokens(dv.byHeads, dv.fromPeers::get, keys.tokens())
            .plan(scratch);
    return () -> {
      fetchUpstream.run();
      if (hasHeads()) {
        var gradients = Gradients.of(dqSums, dk.byHeads, dv.byHeads);
        problem.local().backward(call(staged), dout, lse, delta, gradients, false);
      }
      Allocator.settle(dq, dqSums);
      returnGradients.run();
      dk.sumReplicas();
      dv.sumReplicas();
    };
  }

  private boolean hasHeads() {
    return split.queryHeads(world.rank()).count() > 0;
  }

  private AttentionCall call(Qkv staged) {
    return AttentionCall.of(staged.q(), staged.k(), staged.v(), problem.options())
        .withHeads(split.queryHeads(world.rank()).first(), shape.heads(), shape.kvHeads());
  }

  private long[] byHeads(Division division, int dim) {
    int heads = division.heads().apply(world.rank()).count();
    return new long[] {shape.batch(), division.tokens().length(), heads, dim};
  }

  /**
   * The gradient of k or v on its way home. Where ranks share a KV head, each has only a part of
   * its gradient; the parts then travel in f32 and are summed in rank order, so that they round
   * once.
   */
  private final class KvGradient {
    private final boolean replicated = split.replicatesKvHeads();
    private final Tensor byHeads;
    private final List<Tensor> fromPeers;
    private final Tensor sum;
    private final Tensor result;

    KvGradient(Tensor staged, Tensor result, Allocator scratch) {
      DType dtype = replicated ? F32 : shape.dtype();
      this.result = result;
      byHeads = scratch.allocate(dtype, staged.shape());
      sum = scratch.standIn(result, dtype);
      fromPeers =
          IntStream.range(0, world.size())
              .mapToObj(peer -> keys.headsOf(peer, result))
              .map(place -> replicated ? scratch.allocate(F32, place.shape()) : place)
              .toList();
    }

    void sumReplicas() {
      if (replicated) {
        sum.fill(0);
        for (int peer = 0; peer < world.size(); peer++) {
          keys.headsOf(peer, sum).add(fromPeers.get(peer));
        }
        Allocator.settle(result, sum);
      }
    }
  }
}
