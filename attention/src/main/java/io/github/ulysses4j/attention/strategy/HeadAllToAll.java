package io.github.ulysses4j.attention.strategy;

import io.github.ulysses4j.attention.internal.Allocator;
import io.github.ulysses4j.attention.shape.Axes;
import io.github.ulysses4j.attention.shape.HeadRange;
import io.github.ulysses4j.attention.shape.TokenRange;
import io.github.ulysses4j.memory.Tensor;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.IntConsumer;
import java.util.function.IntFunction;

/**
 * Ulysses' all-to-all, which moves a tensor between two forms within a group:
 *
 * <ul>
 *   <li><i>by tokens</i>, {@code [batch, seq / P, heads, dim]}: a member's tokens of all heads;
 *   <li><i>by heads</i>, {@code [batch, seq, heads / P, dim]}: all tokens of a member's heads.
 * </ul>
 *
 * <p>If all members have the same heads, the two directions are an all-gather and a reduce-scatter.
 * Row statistics move in the same way. The methods add strided views to an exchange, and copy
 * nothing themselves; the caller starts the exchange.
 *
 * @param heads gives the heads of each member
 */
public record HeadAllToAll(GroupTokens tokens, IntFunction<HeadRange> heads) {
  /** Allocates this member's by-heads form of a tensor, and adds the messages that fill it. */
  public Tensor toHeads(Exchange exchange, Tensor byTokens, Allocator allocator) {
    RankGroup group = exchange.group();
    Tensor byHeads = allocateByHeads(group, byTokens, allocator);
    // Members with the same heads get the same view objects, so that a transport packs them once.
    Map<HeadRange, Tensor[]> views = new HashMap<>();
    List<TokenRange> mine = tokens.of(group.me());
    List<TokenRange> all = tokens.joined();
    exchange.context.forEachMember(
        group,
        member -> {
          HeadRange theirs = heads.apply(member);
          exchange.send(
              member, views.computeIfAbsent(theirs, _ -> slices(theirs.of(byTokens), mine)));
          exchange.receive(member, slices(byHeads, tokens.inJoined(all, member)));
        });
    return byHeads;
  }

  Tensor allocateByHeads(RankGroup group, Tensor byTokens, Allocator allocator) {
    Tensor myHeads = heads.apply(group.me()).of(byTokens);
    return allocator.allocate(byTokens.dtype(), Axes.withTokens(myHeads, tokens.total()));
  }

  /** Adds the messages that fill the by-tokens form, and frees the by-heads form afterwards. */
  void toTokens(Exchange exchange, Tensor byHeads, Tensor byTokens) {
    toTokens(exchange, byHeads, member -> heads.apply(member).of(byTokens));
  }

  /** As above, where {@code target} gives the place for each member's heads of our tokens. */
  public void toTokens(Exchange exchange, Tensor byHeads, IntFunction<Tensor> target) {
    List<TokenRange> mine = tokens.of(exchange.group().me());
    List<TokenRange> all = tokens.joined();
    exchange.context.forEachMember(
        exchange.group(),
        member -> {
          exchange.send(member, slices(byHeads, tokens.inJoined(all, member)));
          exchange.receive(member, slices(target.apply(member), mine));
        });
    exchange.thenRelease(byHeads);
  }

  /**
   * The reduce-scatter: as {@code toTokens}, for heads that several members hold. Their terms are
   * added to {@code sum} in the order of the members, so the result has the same bits every time.
   */
  void addToTokens(Exchange exchange, Tensor byHeads, Tensor sum) {
    PassContext context = exchange.context;
    Map<Integer, Tensor> terms = new HashMap<>();
    toTokens(
        exchange,
        byHeads,
        member -> {
          terms.put(member, context.allocate(byHeads.dtype(), heads.apply(member).of(sum).shape()));
          return Objects.requireNonNull(terms.get(member));
        });
    IntConsumer addTerm =
        member -> {
          Tensor term = Objects.requireNonNull(terms.get(member));
          context.add(heads.apply(member).of(sum), term);
          context.release(term);
        };
    exchange.then(() -> context.forEachMember(exchange.group(), addTerm));
  }

  private static Tensor[] slices(Tensor tensor, List<TokenRange> ranges) {
    var slices = new Tensor[ranges.size()];
    Arrays.setAll(slices, i -> ranges.get(i).of(tensor));
    return slices;
  }
}
