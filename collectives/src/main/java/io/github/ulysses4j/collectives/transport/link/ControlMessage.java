package io.github.ulysses4j.collectives.transport.link;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.collectives.Link;
import io.github.ulysses4j.collectives.transport.Fingerprint;
import io.github.ulysses4j.collectives.transport.Round;
import io.github.ulysses4j.collectives.transport.WorldFailure;
import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.Queue;
import org.jspecify.annotations.Nullable;

/** What one rank tells another over a {@link Link}, apart from payload. */
sealed interface ControlMessage {
  /**
   * The sender has begun a round, and these are its views for the receiver. The receiver removes
   * them from the queues as it matches them with its own.
   */
  record Offer(
      long group, Round.Kind kind, Fingerprint fingerprint, Queue<View> sends, Queue<View> receives)
      implements ControlMessage {}

  /** A view's type and shape as text, and the length of its runs on the offering rank. */
  record View(String text, long runBytes) {}

  /** A rank has closed its communicator of a group with this many members. */
  record SplitClosed(long group, int members) implements ControlMessage {}

  /** The last message on a channel, sent when either rank closes its world or the world fails. */
  record Goodbye(@Nullable WorldFailure failure) implements ControlMessage {}

  default byte[] toBytes() {
    var bytes = new ByteArrayOutputStream();
    try (var out = new DataOutputStream(bytes)) {
      out.writeLong(MessageHeader.MAGIC);
      switch (this) {
        case Offer offer -> {
          out.writeByte('O');
          out.writeLong(offer.group());
          write(out, offer.kind().name());
          write(out, offer.fingerprint().call());
          write(out, offer.fingerprint().views());
          out.writeLong(offer.fingerprint().balance());
          write(out, offer.sends());
          write(out, offer.receives());
        }
        case SplitClosed closed -> {
          out.writeByte('L');
          out.writeLong(closed.group());
          out.writeInt(closed.members());
        }
        case Goodbye goodbye -> {
          WorldFailure failure = goodbye.failure();
          out.writeByte(failure == null ? 'E' : 'F');
          if (failure != null) {
            out.writeInt(failure.rank());
            write(out, failure.message());
          }
        }
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return bytes.toByteArray();
  }

  static ControlMessage readFrom(ByteBuffer in) {
    return switch (in.getLong() == MessageHeader.MAGIC ? in.get() : 0) {
      case 'O' ->
          new Offer(
              in.getLong(),
              Round.Kind.valueOf(readText(in)),
              new Fingerprint(readText(in), readText(in), in.getLong()),
              readViews(in),
              readViews(in));
      case 'L' -> new SplitClosed(in.getLong(), in.getInt());
      case 'E' -> new Goodbye(null);
      case 'F' -> new Goodbye(new WorldFailure(in.getInt(), readText(in)));
      default ->
          throw new IllegalStateException(
              "A message is damaged. A link must deliver each message whole, once and in order.");
    };
  }

  private static void write(DataOutputStream out, String text) throws IOException {
    byte[] bytes = text.getBytes(UTF_8);
    out.writeInt(bytes.length);
    out.write(bytes);
  }

  private static void write(DataOutputStream out, Queue<View> views) throws IOException {
    out.writeInt(views.size());
    for (View view : views) {
      write(out, view.text());
      out.writeLong(view.runBytes());
    }
  }

  private static String readText(ByteBuffer in) {
    byte[] bytes = new byte[Math.clamp(in.getInt(), 0, in.remaining())];
    in.get(bytes);
    return new String(bytes, UTF_8);
  }

  private static Queue<View> readViews(ByteBuffer in) {
    Queue<View> views = new ArrayDeque<>();
    for (int left = in.getInt(); left > 0; left--) {
      views.add(new View(readText(in), in.getLong()));
    }
    return views;
  }
}
