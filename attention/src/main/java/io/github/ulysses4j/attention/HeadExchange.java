package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.HeadSplit.Range;
import io.github.ulysses4j.attention.SequenceLayout.Chunk;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.memory.Tensor;
import java.util.function.IntFunction;

/**
 * Builds one all-to-all between Ulysses' two forms of a tensor: <i>by tokens</i>, this rank's
 * tokens of all heads, and <i>by heads</i>, all tokens of this rank's heads. It names strided views
 * of both, so nothing is packed here.
 *
 * <p>A tensor with four axes is {@code [batch, seq, heads, dim]}. One with three is a row
 * statistic, {@code [batch, heads, seq]}, and is metered apart.
 */
final class HeadExchange {
  private final Communicator world;
  private final Transfers transfers = new Transfers();

  /** How one kind of tensor is divided: its tokens in one form, its heads in the other. */
  record Division(SequenceLayout tokens, IntFunction<Range> heads) {
    Tensor headsOf(int rank, Tensor byTokens) {
      Range range = heads.apply(rank);
      return byTokens.slice(byTokens.axes() == 4 ? 2 : 1, range.first(), range.count());
    }
  }

  HeadExchange(Communicator world) {
    this.world = world;
  }

  /** Adds the move of one tensor from by-tokens to by-heads. */
  HeadExchange toHeads(Tensor byTokens, Tensor byHeads, Division division) {
    int axis = sequenceAxis(byHeads);
    for (int peer = 0; peer < world.size(); peer++) {
      for (Chunk mine : division.tokens().chunks(world.rank())) {
        send(peer, mine.inShard(division.headsOf(peer, byTokens), axis));
      }
      for (Chunk theirs : division.tokens().chunks(peer)) {
        receive(peer, theirs.inWhole(byHeads, axis));
      }
    }
    return this;
  }

  /** Adds the move of one tensor from by-heads to by-tokens. */
  HeadExchange toTokens(Tensor byHeads, Tensor byTokens, Division division) {
    return toTokens(byHeads, peer -> division.headsOf(peer, byTokens), division.tokens());
  }

  /** As the overload above, with a place of its own for the heads of each peer. */
  HeadExchange toTokens(Tensor byHeads, IntFunction<Tensor> fromPeer, SequenceLayout tokens) {
    int axis = sequenceAxis(byHeads);
    for (int peer = 0; peer < world.size(); peer++) {
      for (Chunk theirs : tokens.chunks(peer)) {
        send(peer, theirs.inWhole(byHeads, axis));
      }
      for (Chunk mine : tokens.chunks(world.rank())) {
        receive(peer, mine.inShard(fromPeer.apply(peer), axis));
      }
    }
    return this;
  }

  /** Tells the phase's allocator of the all-to-all, and returns the work that makes it. */
  Runnable plan(Allocator allocator) {
    allocator.expect(transfers);
    return () -> world.allToAll(transfers).await();
  }

  /** Both ends leave out an empty view, so ranks without heads or tokens cost next to nothing. */
  private void receive(int peer, Tensor view) {
    if (view.elementCount() > 0) {
      transfers.receive(peer, view);
    }
  }

  private void send(int peer, Tensor view) {
    if (view.elementCount() == 0) {
      return;
    }
    if (view.axes() == 4) {
      transfers.send(peer, view);
    } else {
      transfers.sendAuxiliary(peer, view);
    }
  }

  private static int sequenceAxis(Tensor tensor) {
    return tensor.axes() == 4 ? 1 : 2;
  }
}
