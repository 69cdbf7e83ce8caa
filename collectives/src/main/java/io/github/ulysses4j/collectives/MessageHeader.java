package io.github.ulysses4j.collectives;

import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;

/**
 * The message ahead of everything that travels over a {@link Link}. Its size is fixed, so a rank
 * can always be receiving the next one. With no body, it is only a sign of life.
 *
 * @param payload whether the body is a piece of a view, and not a {@link ControlMessage}
 * @param length the bytes of the body
 * @param maxMessageBytes the length of each of the body's messages but the last
 * @param waiting whether the sender is in a round
 * @param work a count that grows whenever the sender gets anything done
 */
record MessageHeader(boolean payload, int length, int maxMessageBytes, boolean waiting, long work) {
  static final int BYTES = 32;

  /** Starts every header and note. The last byte is the version of the protocol. */
  static final long MAGIC = 0x9d55_4c59_344a_c301L;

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
