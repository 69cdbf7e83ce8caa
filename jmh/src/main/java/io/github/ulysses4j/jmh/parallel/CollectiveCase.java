package io.github.ulysses4j.jmh.parallel;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Handle;
import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.jmh.support.SizeParam;
import io.github.ulysses4j.memory.Tensor;
import java.util.List;
import java.util.function.Supplier;
import java.util.stream.IntStream;

/**
 * The collectives under test: how to issue each, and what it must deliver. A rank's larger buffer
 * has {@code n} elements.
 */
public enum CollectiveCase {
  ALL_TO_ALL,
  /** Ulysses' exchange: {@code [tokens, 8, 64]} becomes {@code [4 * tokens, 2, 64]}. */
  STRIDED_ALL_TO_ALL,
  /** A ring's step: every rank sends its buffer to the next. */
  EXCHANGE,
  ALL_GATHER,
  REDUCE_SCATTER,
  ALL_REDUCE,
  BROADCAST;

  static final int RANKS = 4;

  /** The elements of one token: 8 heads of dim 64. */
  private static final int TOKEN = 8 * 64;

  /** Returns {@code n} for a buffer size such as {@code 64M}, which is in bytes. */
  public static long elements(String bytes) {
    long size = SizeParam.parse(bytes);
    if (size % (TOKEN * Float.BYTES) != 0) {
      throw new IllegalArgumentException(
          "bytes is %s, but a buffer holds whole tokens. Pass a multiple of 2K.".formatted(bytes));
    }
    return size / Float.BYTES;
  }

  long sendLength(long n) {
    return this == ALL_GATHER ? n / RANKS : n;
  }

  long receiveLength(long n) {
    return this == REDUCE_SCATTER ? n / RANKS : n;
  }

  /** Returns whether this rank's one buffer both sends and receives. */
  boolean isInPlaceOn(int rank) {
    return this == ALL_REDUCE || (this == BROADCAST && rank == 0);
  }

  /** Returns the distinct elements that all ranks send. */
  long sourceElements(long n) {
    return this == BROADCAST ? n : RANKS * sendLength(n);
  }

  /** Returns the elements that arrive on all ranks, with those that a rank sends to itself. */
  public long movedElements(long n) {
    return switch (this) {
      case BROADCAST -> (RANKS - 1) * n;
      case ALL_REDUCE -> (2 * RANKS - 1) * n; // a reduce-scatter, then an all-gather in place
      default -> RANKS * n;
    };
  }

  /** Makes the views of the buffers once, and returns a function that issues the collective. */
  Supplier<Handle> bind(Communicator world, Tensor send, Tensor receive) {
    List<Tensor> sendParts = this == STRIDED_ALL_TO_ALL ? byHead(send) : parts(send, 0);
    List<Tensor> receiveParts = parts(this == STRIDED_ALL_TO_ALL ? asMyHeads(receive) : receive, 0);
    Transfers ringStep =
        new Transfers()
            .send((world.rank() + 1) % RANKS, send)
            .receive(previous(world.rank()), receive);
    return switch (this) {
      case ALL_TO_ALL, STRIDED_ALL_TO_ALL -> () -> world.allToAll(sendParts, receiveParts);
      case EXCHANGE -> () -> world.exchange(ringStep);
      case ALL_GATHER -> () -> world.allGather(send, receiveParts);
      case REDUCE_SCATTER -> () -> world.reduceScatter(sendParts, receive);
      case ALL_REDUCE -> () -> world.allReduce(receive);
      case BROADCAST -> () -> world.broadcast(receive, 0);
    };
  }

  /** Returns what a rank must receive at an index, if every rank sent its {@link IndexPattern}. */
  long expected(int rank, long index, long n) {
    long part = n / RANKS;
    int peer = (int) (index / part);
    long offset = index % part;
    int row = TOKEN / RANKS;
    return switch (this) {
      case ALL_TO_ALL -> IndexPattern.value(peer, rank * part + offset);
      case STRIDED_ALL_TO_ALL ->
          IndexPattern.value(peer, (offset / row * RANKS + rank) * row + offset % row);
      case EXCHANGE -> IndexPattern.value(previous(rank), index);
      case ALL_GATHER -> IndexPattern.value(peer, offset);
      case REDUCE_SCATTER -> sum(rank * part + index);
      case ALL_REDUCE -> sum(index);
      case BROADCAST -> IndexPattern.value(0, index);
    };
  }

  private static int previous(int rank) {
    return (rank + RANKS - 1) % RANKS;
  }

  private static long sum(long index) {
    long sum = 0;
    for (int rank = 0; rank < RANKS; rank++) {
      sum += IndexPattern.value(rank, index);
    }
    return sum;
  }

  private static List<Tensor> byHead(Tensor buffer) {
    return parts(buffer.reshape(buffer.elementCount() / TOKEN, 8, 64), 1);
  }

  private static Tensor asMyHeads(Tensor buffer) {
    return buffer.reshape(buffer.elementCount() / TOKEN * RANKS, 8 / RANKS, 64);
  }

  private static List<Tensor> parts(Tensor whole, int axis) {
    long length = whole.size(axis) / RANKS;
    return IntStream.range(0, RANKS).mapToObj(r -> whole.slice(axis, r * length, length)).toList();
  }
}
