package io.github.ulysses4j.transformer.tokenizer;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.stream.IntStream;

/** UTF-8 text that is tokenized in chunks, since a tokenizer needs over 100 bytes per byte. */
public class ChunkedText {
  public static final int CHUNK_BYTES = 1 << 16;

  /** The text before a chunk that the tokenizer also sees, so that the cut changes no token. */
  public static final int CONTEXT_BYTES = 64;

  /** A string of up to this many characters is tokenized whole. */
  public static final int MAX_UNCHUNKED = 1 << 20;

  protected final MemorySegment bytes;

  protected ChunkedText(MemorySegment bytes) {
    this.bytes = bytes;
  }

  /** Returns the ids of a string. For a long one, it stops once there are {@code enough}. */
  static int[] encode(
      String string, Tokenizer tokenizer, long enough, boolean closes, String where) {
    if (string.length() <= MAX_UNCHUNKED) {
      return tokenizer.encode(new byte[0], string.getBytes(UTF_8), closes, where);
    }
    var text = new ChunkedText(MemorySegment.ofArray(string.getBytes(UTF_8)));
    IntStream.Builder ids = IntStream.builder();
    for (long start = 0, count = 0, end; start < text.size() && count < enough; start = end) {
      end = text.chunkEnd(start);
      byte[] context = text.range(text.contextStart(start), start);
      int[] chunk =
          tokenizer.encode(context, text.range(start, end), closes && end == text.size(), where);
      Arrays.stream(chunk).forEach(ids);
      count += chunk.length;
    }
    return ids.build().toArray();
  }

  public final long size() {
    return bytes.byteSize();
  }

  /** Returns a byte, or 0 past the end. */
  public final byte at(long offset) {
    return offset < size() ? bytes.get(JAVA_BYTE, offset) : 0;
  }

  public final byte[] range(long from, long to) {
    return bytes.asSlice(from, to - from).toArray(JAVA_BYTE);
  }

  /** Returns whether this byte is the last of a line end: LF, CRLF or CR. */
  protected final boolean endsLine(long offset) {
    byte value = at(offset);
    return value == '\n' || (value == '\r' && at(offset + 1) != '\n');
  }

  /** Returns the start of the context of the chunk at this offset, on a character boundary. */
  protected final long contextStart(long offset) {
    long from = Math.max(0, offset - CONTEXT_BYTES);
    while (from < offset - 1 && continuesCharacter(from)) {
      from++;
    }
    return from;
  }

  /** Ends a chunk where tokenizers split too: before a word's space, or else at a line's start. */
  protected final long chunkEnd(long offset) {
    long limit = offset + CHUNK_BYTES;
    if (limit >= size()) {
      return size();
    }
    long lineStart = 0;
    for (long cut = limit; cut > limit - CHUNK_BYTES / 2; cut--) {
      if (at(cut) == ' ' && !isSpace(cut - 1) && !isSpace(cut + 1)) {
        return cut;
      }
      lineStart = lineStart == 0 && endsLine(cut - 1) && !isSpace(cut) ? cut : lineStart;
    }
    long cut = limit;
    while (cut > limit - 4 && (continuesCharacter(cut) || at(cut) == '\n')) {
      cut--;
    }
    return lineStart > 0 ? lineStart : cut;
  }

  private boolean isSpace(long offset) {
    return Byte.toUnsignedInt(at(offset)) <= ' ';
  }

  private boolean continuesCharacter(long offset) {
    return (at(offset) & 0xc0) == 0x80;
  }
}
