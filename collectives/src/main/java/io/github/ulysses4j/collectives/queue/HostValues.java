package io.github.ulysses4j.collectives.queue;

import io.github.ulysses4j.collectives.transport.Round;
import io.github.ulysses4j.collectives.transport.TransferList;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.function.IntPredicate;
import java.util.function.Supplier;

/**
 * Shares byte arrays whose lengths only their senders know.
 *
 * <p>The first call moves a head of fixed size: the start of the array, and its length. A short
 * array fits in its head, so it costs one call. Every rank learns every length, so all ranks know
 * whether a second call must move the rest.
 */
public final class HostValues {
  private static final int HEAD_BYTES = 256;
  private static final int INLINE_BYTES = HEAD_BYTES - Integer.BYTES;

  private HostValues() {}

  /**
   * Returns each rank's array, by rank. The array of a rank that does not send is empty. The
   * supplier checks and converts this rank's argument, and fails the world if it throws.
   */
  public static byte[][] share(
      GroupEndpoint group, String call, Supplier<byte[]> mine, IntPredicate sends) {
    group.checkOpen();
    try {
      return shareOrThrow(group, call, mine.get(), sends);
    } catch (RuntimeException | Error e) {
      group.abort(e); // the peers would wait for this rank
      throw e;
    }
  }

  private static byte[][] shareOrThrow(
      GroupEndpoint group, String call, byte[] mine, IntPredicate sends) {
    int self = group.transport.rank;
    byte[][] heads = new byte[group.transport.size][];
    Arrays.setAll(heads, rank -> new byte[sends.test(rank) ? HEAD_BYTES : 0]);
    if (sends.test(self)) {
      ByteBuffer.wrap(heads[self])
          .put(mine, 0, Math.min(mine.length, INLINE_BYTES))
          .putInt(INLINE_BYTES, mine.length);
    }
    move(group, call, heads, 0);

    byte[][] values = new byte[heads.length][];
    for (int rank = 0; rank < values.length; rank++) {
      int length = sends.test(rank) ? ByteBuffer.wrap(heads[rank]).getInt(INLINE_BYTES) : 0;
      values[rank] = Arrays.copyOf(rank == self ? mine : heads[rank], length);
    }
    if (Arrays.stream(values).anyMatch(value -> value.length > INLINE_BYTES)) {
      move(group, call, values, INLINE_BYTES);
    }
    return values;
  }

  /** Copies each rank's own array, from index {@code start} on, to all other ranks. */
  private static void move(GroupEndpoint group, String call, byte[][] arrays, int start) {
    int self = group.transport.rank;
    Tensor sent = tail(arrays[self], start);
    var transfers = new TransferList();
    for (int peer = 0; peer < arrays.length; peer++) {
      if (peer != self && sent.elementCount() > 0) {
        transfers.sendAuxiliary(peer, sent);
      }
      if (peer != self && arrays[peer].length > start) {
        transfers.receive(peer, tail(arrays[peer], start));
      }
    }
    // The views are on the Java heap, so this blocks until they are filled, on a GPU too.
    group.issue(op -> op.transfer(Round.Kind.COLLECTIVE, call, transfers)).await();
  }

  private static Tensor tail(byte[] array, int start) {
    MemorySegment bytes = MemorySegment.ofArray(array).asSlice(Math.min(start, array.length));
    return Tensor.wrap(bytes, DType.U8, bytes.byteSize());
  }
}
