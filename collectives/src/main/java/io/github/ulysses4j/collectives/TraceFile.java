package io.github.ulysses4j.collectives;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.memory.io.AtomicFile;
import java.io.IOException;
import java.io.Writer;
import java.nio.channels.Channels;
import java.nio.channels.WritableByteChannel;
import java.nio.file.Path;
import java.util.function.LongSupplier;

/** Brings all ranks' events to rank 0, which writes them. It holds one piece of text at a time. */
final class TraceFile {
  private final Communicator group;
  private final ChromeEvents own;
  private int sender;

  private TraceFile(Communicator group, ChromeEvents own) {
    this.group = group;
    this.own = own;
  }

  /**
   * Every rank of the group calls it.
   *
   * @param clock that of the buffer's host times
   * @param gpuOffset takes the buffer's GPU times to that clock
   */
  static void write(
      Communicator group, TraceBuffer buffer, long gpuOffset, LongSupplier clock, Path file)
      throws IOException {
    group.agree("Trace.write");
    ClockShift shift = ClockShift.align(group, clock, buffer.startedAt());
    var gather = new TraceFile(group, new ChromeEvents(buffer, group.device(), shift, gpuOffset));
    if (group.rank() == 0) {
      gather.writeAndAnswer(file);
    } else {
      gather.sendAndListen();
    }
  }

  private void sendAndListen() throws IOException {
    var root = new Messages(group, 0);
    String piece;
    do {
      piece = own.nextPiece();
      root.sendText(piece);
    } while (!piece.isEmpty());
    String problem = root.receiveText();
    if (!problem.isEmpty()) {
      throw new IOException("Rank 0 could not write the trace. " + problem);
    }
  }

  private void writeAndAnswer(Path file) throws IOException {
    try {
      AtomicFile.replace(file, this::writeTo);
    } catch (IOException e) {
      while (!nextPiece().isEmpty()) {
        // The peers listen only once they have sent everything.
      }
      answer(e.getMessage() == null ? e.toString() : e.getMessage());
      throw e;
    }
    answer("");
  }

  private void answer(String problem) {
    for (int peer = 1; peer < group.size(); peer++) {
      new Messages(group, peer).sendText(problem);
    }
    group.synchronize();
  }

  private void writeTo(WritableByteChannel channel) throws IOException {
    Writer out = Channels.newWriter(channel, UTF_8);
    String before = "{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n";
    for (String piece = nextPiece(); !piece.isEmpty(); piece = nextPiece()) {
      out.append(before).append(piece);
      before = ChromeEvents.SEPARATOR;
    }
    out.append("\n]}\n").flush();
  }

  /** Returns the ranks' pieces in turn, and then the empty text. */
  private String nextPiece() throws IOException {
    for (; sender < group.size(); sender++) {
      String piece = sender == 0 ? own.nextPiece() : new Messages(group, sender).receiveText();
      if (!piece.isEmpty()) {
        return piece;
      }
    }
    return "";
  }
}
