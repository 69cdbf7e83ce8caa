package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.internal.Qkv;
import io.github.ulysses4j.attention.shape.Checks;
import io.github.ulysses4j.attention.shape.TokenRange;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Which positions of a sequence each rank holds. Every rank computes the same layout, so no sizes
 * are exchanged. Nothing is padded: chunks differ by at most one token, the longer ones come first,
 * and a rank may hold none. Any layout works with any strategy.
 *
 * <p>Immutable; any thread may use it.
 */
public final class TokenLayout {
  static final long MAX_LENGTH = 1L << 48;

  private final long length;
  private final long keyLength;
  private final int ranks;
  private final boolean zigzag;

  private TokenLayout(long length, long keyLength, int ranks, boolean zigzag) {
    for (long tokens : new long[] {length, keyLength}) {
      Checks.require(
          tokens >= 0 && tokens <= MAX_LENGTH,
          "The sequence has %d tokens, but its length must be from 0 to 2^48.",
          tokens);
    }
    Checks.require(ranks >= 1, "There are %d ranks, but a layout needs at least one.", ranks);
    this.length = length;
    this.keyLength = keyLength;
    this.ranks = ranks;
    this.zigzag = zigzag && ranks > 1;
  }

  /** Cuts the sequence into one chunk for each rank, in order. */
  public static TokenLayout contiguous(long length, int ranks) {
    return new TokenLayout(length, length, ranks, false);
  }

  /**
   * Cuts the sequence into {@code 2P} chunks, and gives rank {@code r} the chunks {@code r} and
   * {@code 2P - 1 - r}. This balances the load under a causal mask: every rank's queries see
   * equally many keys.
   */
  public static TokenLayout zigzag(long length, int ranks) {
    return new TokenLayout(length, length, ranks, true);
  }

  /** Returns this layout for the queries, with keys and values of another length. */
  public TokenLayout withKeyLength(long keyLength) {
    return new TokenLayout(length, keyLength, ranks, zigzag);
  }

  /** Returns the layout of the keys and values. The other methods describe the queries. */
  public TokenLayout keys() {
    return keyLength == length ? this : new TokenLayout(keyLength, keyLength, ranks, zigzag);
  }

  /** Returns the length of the whole sequence. */
  public long length() {
    return length;
  }

  /** Returns the number of ranks. */
  public int ranks() {
    return ranks;
  }

  /** Returns how many tokens a rank holds. */
  public long localLength(int rank) {
    Chunk last = chunks(rank).getLast();
    return last.localStart() + last.length();
  }

  /** Returns the global position of a rank's token, as rotary embeddings and labels need it. */
  public long position(int rank, long index) {
    for (Chunk chunk : chunks(rank)) {
      if (index >= chunk.localStart() && index < chunk.localStart() + chunk.length()) {
        return chunk.start() + index - chunk.localStart();
      }
    }
    throw new IndexOutOfBoundsException(
        "Rank %d holds %d tokens, so it has no token %d."
            .formatted(rank, localLength(rank), index));
  }

  /** Returns a rank's chunks, in rising order. All ranks have as many, and some may be empty. */
  public List<Chunk> chunks(int rank) {
    if (rank < 0 || rank >= ranks) {
      throw new IndexOutOfBoundsException(
          "The layout has %d ranks, so it has no rank %d.".formatted(ranks, rank));
    }
    long count = zigzag ? 2L * ranks : ranks;
    Chunk first = chunk(rank, count, 0);
    return zigzag ? List.of(first, chunk(count - 1 - rank, count, first.length())) : List.of(first);
  }

  private Chunk chunk(long index, long count, long localStart) {
    long start = TokenRange.evenCut(length, count, index);
    return new Chunk(start, TokenRange.evenCut(length, count, index + 1) - start, localStart);
  }

  /** Copies a rank's tokens out of a whole tensor, whose sequence lies along {@code axis}. */
  public Tensor shard(Tensor whole, int axis, int rank, TensorArena arena) {
    checkWhole(whole, axis);
    long[] shape = whole.shape();
    shape[axis] = localLength(rank);
    Tensor part = arena.allocate(whole.dtype(), shape);
    for (Chunk chunk : chunks(rank)) {
      chunk.inShard(part, axis).copyFrom(chunk.inWhole(whole, axis));
    }
    return part;
  }

  /** Copies a rank's tokens to their places in a whole tensor: the reverse of {@link #shard}. */
  public void unshard(Tensor part, int axis, int rank, Tensor whole) {
    checkWhole(whole, axis);
    checkShard("The shard", part, axis, rank);
    // As one group, so that a chunk that would overwrite the other's source is refused.
    Device device = whole.device() == Device.cpu() ? part.device() : whole.device();
    device.copyAll(
        chunks(rank).stream().map(chunk -> chunk.inWhole(whole, axis)).toList(),
        chunks(rank).stream().map(chunk -> chunk.inShard(part, axis)).toList());
  }

  private void checkWhole(Tensor whole, int axis) {
    Checks.require(
        whole.size(axis) == length,
        "Axis %d of %s has %d tokens, but the layout has %d. For keys and values, use keys().",
        axis,
        whole,
        whole.size(axis),
        length);
  }

  void checkRanks(Communicator world) {
    Checks.require(
        ranks == world.size(),
        "The layout is for %d ranks, but the communicator has %d. Get it from attention.layout, or"
            + " make it for these ranks.",
        ranks,
        world.size());
  }

  void checkShards(Qkv shard, int rank) {
    checkShard("q", shard.q(), 1, rank);
    keys().checkShard("k", shard.k(), 1, rank);
  }

  void checkShard(String name, Tensor part, int axis, int rank) {
    Checks.require(
        part.size(axis) == localLength(rank),
        "%s is %s, with %d tokens, but rank %d holds %d of the layout's %d."
            + " Pass only this rank's tokens, as TokenLayout.shard gives them. A layout takes the whole length, and attention the axes [batch, seq, heads, dim].",
        name,
        part,
        part.size(axis),
        rank,
        localLength(rank),
        length);
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof TokenLayout that
        && length == that.length
        && keyLength == that.keyLength
        && ranks == that.ranks
        && zigzag == that.zigzag;
  }

  @Override
  public int hashCode() {
    return Objects.hash(length, keyLength, ranks, zigzag);
  }

  @Override
  public String toString() {
    return "%s queries and %s keys, %s over %s ranks"
        .formatted(length, keyLength, zigzag ? "zigzag" : "contiguous", ranks);
  }

  /**
   * Consecutive tokens on one rank. Immutable; any thread may use it.
   *
   * @param start the global position of the first token
   * @param length the number of tokens
   * @param localStart the index of the first token among its rank's tokens
   */
  public record Chunk(long start, long length, long localStart) {

    private Tensor inWhole(Tensor whole, int axis) {
      return whole.slice(axis, start, length);
    }

    private Tensor inShard(Tensor shard, int axis) {
      return shard.slice(axis, localStart, length);
    }
  }
}
