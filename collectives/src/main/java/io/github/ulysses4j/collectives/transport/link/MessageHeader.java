package io.github.ulysses4j.collectives.transport.link;

import io.github.ulysses4j.collectives.Link;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;

/**
 * The message that precedes every body on a {@link Link}. Its size is fixed, so a rank can always
 * have a receive posted for the next header. A header with no body is only a heartbeat.
 *
 * @param payload whether the body is a chunk of a view, and not a {@link ControlMessage}
 * @param length the bytes of the body
 * @param maxMessageBytes the body is split into messages of this length, and a shorter last one
 * @param waiting whether the sender is in a round
 * @param work a count that grows whenever the sender completes any work
 */
public record MessageHeader(
    boolean payload, int length, int maxMessageBytes, boolean waiting, long work) {
  static final int BYTES = 32;

  /** Starts every header and control message. The last byte is the version of the protocol. */
  public static final long MAGIC = 0x9d55_4c59_344a_c301L;

  void writeTo(MemorySegment bytes) {
    ByteBuffer out = bytes.asByteBuffer().putLong(MAGIC).putInt(payload ? 1 : 0);
    out.putInt(length).putInt(maxMessageBytes).putInt(waiting ? 1 : 0).putLong(work);
  }

  static MessageHeader readFrom(MemorySegment bytes) {
    ByteBuffer in = bytes.asByteBuffer();
    long magic = in.getLong();
    var header =
        new MessageHeader(
            in.getInt() != 0, in.getInt(), in.getInt(), in.getInt() != 0, in.getLong());
    if (magic != MAGIC || header.length < 0 || header.maxMessageBytes < BYTES) {
      throw new IllegalStateException(
          "A message is not the one that was due. A link must deliver each message once and in"
              + " order, carry nothing else, and join ranks of the same version of ulysses4j.");
    }
    return header;
  }
}
