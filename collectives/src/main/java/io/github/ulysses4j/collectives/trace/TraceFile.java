package io.github.ulysses4j.collectives.trace;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.collectives.transport.TransferList;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.io.FileReplacement;
import java.io.IOException;
import java.io.Writer;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.channels.Channels;
import java.nio.channels.WritableByteChannel;
import java.nio.file.Path;
import java.util.function.LongSupplier;

/**
 * Brings all ranks' events to rank 0, which writes them. Rank 0 holds only one piece of the JSON
 * text at a time.
 */
public final class TraceFile {
  private final Communicator group;
  private final ChromeTraceEvents own;
  private int sender;

  private TraceFile(Communicator group, ChromeTraceEvents own) {
    this.group = group;
    this.own = own;
  }

  /**
   * Every rank of the group calls it.
   *
   * @param clock the clock that the buffer's host times come from
   * @param gpuOffset what to add to the buffer's GPU times to get that clock's
   */
  public static void write(
      Communicator group, TraceBuffer buffer, long gpuOffset, LongSupplier clock, Path file)
      throws IOException {
    group.agree("Trace.write");
    ClockAlignment shift = ClockAlignment.align(group, clock, buffer.startedAt);
    var gather =
        new TraceFile(group, new ChromeTraceEvents(buffer, group.device(), shift, gpuOffset));
    if (group.rank() == 0) {
      gather.writeAndBroadcastOutcome(file);
    } else {
      gather.sendAndAwaitOutcome();
    }
  }

  private void sendAndAwaitOutcome() throws IOException {

    String piece;
    do {
      piece = own.nextPiece();
      sendToRankZero(group, piece);
    } while (!piece.isEmpty());
    String problem = new String(group.broadcastBytes(new byte[0], 0), UTF_8);
    if (!problem.isEmpty()) {
      throw new IOException("Rank 0 could not write the trace. " + problem);
    }
  }

  private void writeAndBroadcastOutcome(Path file) throws IOException {
    try {
      FileReplacement.replace(file, this::writeTo);
    } catch (IOException e) {
      while (!nextPiece().isEmpty()) {
        // Drain the peers' pieces: a peer receives the outcome only after it has sent them all.
      }
      broadcastOutcome(e.getMessage() == null ? e.toString() : e.getMessage());
      throw e;
    }
    broadcastOutcome("");
  }

  private void broadcastOutcome(String problem) {
    var _ = group.broadcastBytes(problem.getBytes(UTF_8), 0);
    group.synchronize();
  }

  private void writeTo(WritableByteChannel channel) throws IOException {
    Writer out = Channels.newWriter(channel, UTF_8);
    String before = "{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n";
    for (String piece = nextPiece(); !piece.isEmpty(); piece = nextPiece()) {
      out.append(before).append(piece);
      before = ChromeTraceEvents.SEPARATOR;
    }
    out.append("\n]}\n").flush();
  }

  /** Returns the ranks' pieces in turn, and then the empty text. */
  private String nextPiece() throws IOException {
    for (; sender < group.size(); sender++) {
      String piece = sender == 0 ? own.nextPiece() : receiveFrom(sender);
      if (!piece.isEmpty()) {
        return piece;
      }
    }
    return "";
  }

  /** A trace has megabytes for each rank, so its text goes to rank 0 alone, after its length. */
  static void sendToRankZero(Communicator group, String text) {
    byte[] bytes = text.getBytes(UTF_8);
    sendNumber(group, 0, bytes.length);
    send(group, 0, bytes);
  }

  static void sendNumber(Communicator group, int peer, long number) {
    send(group, peer, ByteBuffer.allocate(Long.BYTES).putLong(number).array());
  }

  static long receiveNumber(Communicator group, int peer) {
    return ByteBuffer.wrap(receive(group, peer, Long.BYTES)).getLong();
  }

  private static void send(Communicator group, int peer, byte[] bytes) {
    var transfers = new Transfers();
    TransferList.of(transfers).sendAuxiliary(peer, wrap(bytes));
    group.exchange(transfers).await();
  }

  private String receiveFrom(int peer) {
    return new String(receive(group, peer, Math.toIntExact(receiveNumber(group, peer))), UTF_8);
  }

  private static byte[] receive(Communicator group, int peer, int length) {
    byte[] bytes = new byte[length];
    group.exchange(new Transfers().receive(peer, wrap(bytes))).await();
    return bytes;
  }

  private static Tensor wrap(byte[] bytes) {
    return Tensor.wrap(MemorySegment.ofArray(bytes), DType.U8, bytes.length);
  }
}
