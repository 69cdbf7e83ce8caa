package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.TokenLayout.Chunk;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntFunction;

/**
 * Moves a tensor between its two forms in a team: <i>by tokens</i>, a member's tokens of all heads,
 * and <i>by heads</i>, the whole team's tokens of a member's heads. Where all members have the same
 * heads, the two directions are an all-gather and a reduce-scatter. It names strided views of both
 * forms, so nothing is packed here.
 *
 * <p>A tensor is {@code [batch, seq, heads, dim]}, or a row statistic {@code [batch, heads, seq]}.
 *
 * @param heads the heads of each member
 */
record Division(Tokens tokens, IntFunction<Heads> heads) {
  /** Allocates this member's by-heads form of a tensor, and adds the moves that fill it. */
  Tensor toHeads(Exchange exchange, Tensor byTokens, Allocator allocator) {
    Team team = exchange.team;
    Tensor byHeads = allocateByHeads(team, byTokens, byTokens.dtype(), allocator);
    int axis = sequenceAxis(byTokens);
    // One view object for all who get the same heads, so that a transport packs it once.
    Map<Heads, List<Tensor>> views = new HashMap<>();
    for (int member = 0; member < team.size(); member++) {
      for (Tensor view :
          views.computeIfAbsent(heads.apply(member), h -> mine(team, h.of(byTokens)))) {
        exchange.send(member, view);
      }
      for (Chunk theirs : tokens.chunks(member)) {
        exchange.receive(member, tokens.inJoined(theirs, byHeads, axis));
      }
    }
    return byHeads;
  }

  Kv toHeads(Exchange exchange, Kv byTokens, Allocator allocator) {
    return byTokens.map(each -> toHeads(exchange, each, allocator));
  }

  Algorithm.Upstream toHeads(Exchange exchange, Algorithm.Upstream byTokens, Allocator allocator) {
    return new Algorithm.Upstream(
        toHeads(exchange, byTokens.dout(), allocator),
        toHeads(exchange, byTokens.lse(), allocator),
        toHeads(exchange, byTokens.delta(), allocator));
  }

  Tensor allocateByHeads(Team team, Tensor byTokens, DType dtype, Allocator allocator) {
    long[] shape = heads.apply(team.me()).of(byTokens).shape();
    shape[sequenceAxis(byTokens)] = tokens.total();
    return allocator.allocate(dtype, shape);
  }

  /** Adds the moves that put each member's heads in their place, and frees the by-heads form. */
  void toTokens(Exchange exchange, Tensor byHeads, Tensor byTokens) {
    for (int member = 0; member < exchange.team.size(); member++) {
      swap(exchange, member, byHeads, heads.apply(member).of(byTokens));
    }
    exchange.thenRelease(byHeads);
  }

  /** As {@link #toTokens}, for heads that several members have. Terms are added in their order. */
  void addToTokens(Exchange exchange, Tensor byHeads, Tensor sum) {
    Work work = exchange.work;
    for (int member = 0; member < exchange.team.size(); member++) {
      Tensor place = heads.apply(member).of(sum);
      Tensor term = work.allocate(byHeads.dtype(), place.shape());
      swap(exchange, member, byHeads, term);
      exchange.then(() -> work.add(place, term)).thenRelease(term);
    }
    exchange.thenRelease(byHeads);
  }

  private void swap(Exchange exchange, int member, Tensor byHeads, Tensor place) {
    for (Chunk theirs : tokens.chunks(member)) {
      exchange.send(member, tokens.inJoined(theirs, byHeads, sequenceAxis(byHeads)));
    }
    mine(exchange.team, place).forEach(view -> exchange.receive(member, view));
  }

  private List<Tensor> mine(Team team, Tensor byTokens) {
    return tokens.chunks(team.me()).stream()
        .map(chunk -> chunk.inShard(byTokens, sequenceAxis(byTokens)))
        .toList();
  }

  private static int sequenceAxis(Tensor tensor) {
    return tensor.axes() == 4 ? 1 : 2;
  }
}
