package io.github.ulysses4j.transformer.data;

import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.tokenizer.ChunkedText;
import io.github.ulysses4j.transformer.tokenizer.Tokenizer;
import java.io.BufferedInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.HexFormat;
import java.util.Optional;

/**
 * A JSON string that stays in its file and is decoded a part at a time, because Jackson can only
 * decode a string whole. Jackson has already validated the escapes.
 */
final class LongJsonString {
  private final DataFile file;
  private final long start;
  private final String where;
  private InputStream text = InputStream.nullInputStream();
  private long marked = Long.MAX_VALUE;

  /** The string's first byte, after its quote, is at {@code start}. */
  LongJsonString(DataFile file, long start, String where) {
    this.file = file;
    this.start = start;
    this.where = where;
  }

  /** Returns the string, if it is short enough for a tokenizer to take at once. */
  Optional<String> ifShort() {
    var scan = new Unescaped();
    int bytes = 0;
    int chars = 0;
    for (int value = scan.read(); value >= 0; value = scan.read()) {
      bytes++;
      if ((value & 0xc0) != 0x80) {
        chars += value < 0xf0 ? 1 : 2; // four bytes make a surrogate pair
      }
      if (chars > ChunkedText.MAX_UNCHUNKED) {
        return Optional.empty();
      }
    }
    return Optional.of(new String(range(0, bytes), UTF_8));
  }

  /** Tokenizes the chunk at a position. {@code end} is the offset at which the line ends. */
  TokenChunk read(DataPosition at, long end, Tokenizer tokenizer) {
    int context = (int) Math.min(at.textOffset(), ChunkedText.CONTEXT_BYTES);
    long from = at.textOffset() - context;
    byte[] window =
        range(from, context + ChunkedText.CHUNK_BYTES + 2); // a cut looks two bytes ahead
    if (window.length <= context) {
      throw tooShort();
    }
    TokenChunk part =
        new TextFile(where, MemorySegment.ofArray(window), true).read(context, 1, tokenizer);
    int[] ids = part.ids();
    return part.endsDocument()
        ? new TokenChunk(ids, ids, true, end, at.line() + 1)
        : new TokenChunk(ids, ids, false, false, at.offset(), at.line(), from + part.nextOffset());
  }

  /** Returns UTF-8 bytes of the string. Only a backward jump decodes from the start again. */
  private byte[] range(long from, int count) {
    try {
      if (from < marked) {
        text = new BufferedInputStream(new Unescaped());
        marked = 0;
      } else {
        text.reset();
      }
      text.skipNBytes(from - marked);
      text.mark(count + 1);
      marked = from;
      return text.readNBytes(count);
    } catch (IOException _) {
      marked = Long.MAX_VALUE;
      throw tooShort();
    }
  }

  private Refusal tooShort() {
    return new Refusal("The text on %s ends before the run's place in it. Restore it.", where);
  }

  private final class Unescaped extends InputStream {
    private long next = start;
    private ByteBuffer pending = ByteBuffer.allocate(0);

    @Override
    public int read(byte[] into, int offset, int length) {
      int count = 0;
      for (int value; count < length && (value = read()) >= 0; count++) {
        into[offset + count] = (byte) value;
      }
      return count == 0 && length > 0 ? -1 : count;
    }

    @Override
    public int read() {
      if (!pending.hasRemaining()) {
        byte value = file.at(next);
        if (value == '"' || next >= file.size()) {
          return -1;
        }
        if (value != '\\') {
          next++;
          return Byte.toUnsignedInt(value);
        }
        char first = takeEscape();
        boolean isPair =
            Character.isHighSurrogate(first)
                && file.at(next) == '\\'
                && Character.isLowSurrogate(peekEscape());
        pending = UTF_8.encode(isPair ? first + "" + takeEscape() : String.valueOf(first));
      }
      return Byte.toUnsignedInt(pending.get());
    }

    private char takeEscape() {
      char escaped = peekEscape();
      next += file.at(next + 1) == 'u' ? 6 : 2;
      return escaped;
    }

    private char peekEscape() {
      char kind = (char) file.at(next + 1);
      if (kind == 'u') {
        return (char) HexFormat.fromHexDigits(new String(file.range(next + 2, next + 6), US_ASCII));
      }
      int control = "bfnrt".indexOf(kind);
      return control < 0 ? kind : "\b\f\n\r\t".charAt(control);
    }
  }
}
