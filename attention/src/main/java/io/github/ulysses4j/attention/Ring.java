package io.github.ulysses4j.attention;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.Blocks.Block;
import io.github.ulysses4j.attention.SequenceLayout.Chunk;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Handle;
import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.List;
import java.util.stream.Stream;

/**
 * Ring Attention (Liu et al., 2023). Queries stay at home. At step {@code s} a rank computes on the
 * keys and values of the rank {@code s} places before it, while it passes them to the next rank.
 * Partial results merge in f32 through the log-sum-exp.
 */
final class Ring implements Algorithm {
  private final Problem problem;
  private final Communicator world;
  private final LocalAttention local;
  private final SequenceLayout keys;
  private final Blocks blocks;

  Ring(Problem problem) {
    this.problem = problem;
    world = problem.world();
    local = problem.local();
    keys = problem.layout().keys();
    blocks = new Blocks(problem.layout(), problem.options());
  }

  @Override
  public Runnable forward(Qkv mine, AttentionOutput into, Allocator scratch) {
    List<Chunk> chunks = problem.layout().chunks(world.rank());
    long[] longestChunk = problem.outShape();
    longestChunk[1] = chunks.getFirst().length();
    var partial = AttentionOutput.allocate(scratch, F32, longestChunk);
    var merged = AttentionOutput.of(scratch.standIn(into.out(), F32), into.lse());
    var visitors = new Relay(2, problem.shape().dtype(), scratch);
    return () -> {
      for (Chunk chunk : chunks) {
        local.forward(
            blocks.sinksOnly(chunk, mine), merged.tokens(chunk.localStart(), chunk.length()));
      }
      for (int step = 0; step < world.size(); step++) {
        Kv kv = step == 0 ? new Kv(mine.k(), mine.v()) : visitors.at(step);
        Handle next = step + 1 < world.size() ? pass(kv, visitors.at(step + 1)) : Handle.done();
        for (Block block : blocks.between(world.rank(), owner(step))) {
          Chunk queries = block.queries();
          AttentionOutput result = partial.tokens(0, queries.length());
          local.forward(blocks.call(block, mine.q(), kv.k(), kv.v()), result);
          merged.tokens(queries.localStart(), queries.length()).merge(result);
        }
        next.await();
      }
      Allocator.settle(into.out(), merged.out());
    };
  }

  /**
   * The f32 sums of dK and dV follow their keys one step behind, and gain each rank's share on the
   * way. A rank does its own keys last, at step P: so their sums make P − 1 hops, not P, and the
   * last hop hides behind that work.
   */
  @Override
  public Runnable backward(Qkv mine, Upstream up, Gradients into, Allocator scratch) {
    Tensor dq = scratch.standIn(into.dq(), F32);
    var visitors = new Relay(2, problem.shape().dtype(), scratch);
    var shares = new Relay(2, F32, scratch); // one is computed while the other is sent
    var arrivals = new Relay(1, F32, scratch);
    return () -> {
      int last = world.size();
      var own = new Kv(mine.k(), mine.v());
      Handle nextKeys = pass(own, visitors.at(1));
      Handle earlierShares = Handle.done();
      dq.fill(0);
      for (int step = 1; step <= last; step++) {
        nextKeys.await();
        Kv kv = step == last ? own : visitors.at(step);
        nextKeys = step + 1 < last ? pass(kv, visitors.at(step + 1)) : Handle.done();
        Kv share = shares.at(step);
        addGradients(mine.q(), kv, owner(step), up, dq, share.zeroed());
        earlierShares.await();
        if (step > 1) {
          share.add(arrivals.at(step));
        }
        earlierShares = step < last ? pass(share, arrivals.at(step + 1)) : Handle.done();
      }
      Allocator.settle(into.dq(), dq);
      into.dk().copyFrom(shares.at(last).k());
      into.dv().copyFrom(shares.at(last).v());
    };
  }

  private void addGradients(Tensor q, Kv kv, int owner, Upstream up, Tensor dq, Kv dkv) {
    for (Block block : blocks.between(world.rank(), owner)) {
      local.backward(
          blocks.call(block, q, kv.k(), kv.v()),
          block.queriesOf(up.dout()),
          block.statisticsOf(up.lse()),
          block.statisticsOf(up.delta()),
          Gradients.of(block.queriesOf(dq), block.keysOf(dkv.k()), block.keysOf(dkv.v())),
          true);
    }
  }

  /** Returns the rank whose keys are here at this step. */
  private int owner(int step) {
    return Math.floorMod(world.rank() - step, world.size());
  }

  private Handle pass(Kv outgoing, Kv incoming) {
    int next = owner(-1);
    int previous = owner(1);
    return world.exchange(
        new Transfers()
            .send(next, outgoing.k())
            .send(next, outgoing.v())
            .receive(previous, incoming.k())
            .receive(previous, incoming.v()));
  }

  /** Keys and values, or their gradients: {@code [batch, seq / ranks, kvHeads, dim]}. */
  private record Kv(Tensor k, Tensor v) {
    Kv zeroed() {
      return new Kv(k.fill(0), v.fill(0));
    }

    void add(Kv other) {
      k.add(other.k);
      v.add(other.v);
    }
  }

  /** Buffers that the steps use in turn, each large enough for any rank's keys. */
  private final class Relay {
    private final List<Kv> buffers;

    Relay(int count, DType dtype, Allocator scratch) {
      AttentionShape shape = problem.shape();
      long tokens = 0;
      for (int rank = 0; rank < world.size(); rank++) {
        tokens = Math.max(tokens, keys.localLength(rank));
      }
      long[] k = {shape.batch(), tokens, shape.kvHeads(), shape.dim()};
      long[] v = {shape.batch(), tokens, shape.kvHeads(), shape.valueDim()};
      buffers =
          Stream.generate(() -> new Kv(scratch.allocate(dtype, k), scratch.allocate(dtype, v)))
              .limit(count)
              .toList();
    }

    Kv at(int step) {
      Kv buffer = buffers.get(step % buffers.size());
      long tokens = keys.localLength(owner(step));
      return new Kv(shortened(buffer.k(), tokens), shortened(buffer.v(), tokens));
    }

    /** Unlike a slice of the tokens, this is contiguous in any batch, so it travels unpacked. */
    private static Tensor shortened(Tensor buffer, long tokens) {
      Tensor like = buffer.slice(1, 0, tokens);
      Tensor elements = buffer.reshape(buffer.elementCount());
      return elements.slice(0, 0, like.elementCount()).reshape(like.shape());
    }
  }
}
