package io.github.ulysses4j.transformer.data;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.transformer.Refusal;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.CharBuffer;
import java.util.Arrays;
import java.util.stream.IntStream;

/** A text, which is one document. Every line end of a file reads as LF. */
final class TextFile extends DataFile {
  static final int PIECE_BYTES = 1 << 16;
  static final int CONTEXT_BYTES = 64;
  static final int MOST_AT_ONCE = 1 << 20;

  private final boolean keepsLineEnds;

  TextFile(String name, MemorySegment bytes) {
    this(name, bytes, false);
  }

  private TextFile(String name, MemorySegment bytes, boolean keepsLineEnds) {
    super(name, bytes);
    this.keepsLineEnds = keepsLineEnds;
  }

  /**
   * Returns the ids of a string as it is, or at least the first {@code enough}. A long one goes in
   * pieces, since a tokenizer takes over 100 bytes for each byte.
   */
  static int[] encode(String text, Tokenizer tokenizer, long enough, boolean closes, String where) {
    byte[] bytes = text.getBytes(UTF_8);
    if (text.length() <= MOST_AT_ONCE) {
      return tokenizer.encode(new byte[0], bytes, closes, where);
    }
    var file = new TextFile(where, MemorySegment.ofArray(bytes), true);
    IntStream.Builder ids = IntStream.builder();
    for (long offset = 0, count = 0; offset < file.size() && count < enough; ) {
      TokenChunk piece = file.read(offset, 1, tokenizer, closes);
      Arrays.stream(piece.ids()).forEach(ids);
      count += piece.ids().length;
      offset = piece.nextOffset();
    }
    return ids.build().toArray();
  }

  /** Reads the piece at an offset of some of a string's bytes, with their line ends as they are. */
  static TokenChunk read(byte[] text, int offset, Tokenizer tokenizer, String where) {
    return new TextFile(where, MemorySegment.ofArray(text), true).read(offset, 1, tokenizer, true);
  }

  @Override
  TokenChunk read(DataPosition at, PackingOptions format) {
    return read(at.offset(), at.line(), format.tokenizer(), true);
  }

  /** Reads a piece, after the last of which come the tokenizer's closing tokens if it closes. */
  private TokenChunk read(long offset, long line, Tokenizer tokenizer, boolean closes) {
    long end = cutAfter(offset);
    long from = Math.max(0, offset - CONTEXT_BYTES);
    while (from < offset - 1 && continuesCharacter(from)) {
      from++;
    }
    byte[] text = normalized(offset, end);
    requireUtf8(text, line);
    int[] ids =
        text.length == 0
            ? new int[0]
            : tokenizer.encode(normalized(from, offset), text, closes && end == size(), name);
    return new TokenChunk(ids, ids, end == size(), end, line + lineEnds(text, text.length));
  }

  /** Cuts where tokenizers do: before a word's space, or else at the start of a line. */
  private long cutAfter(long offset) {
    long limit = offset + PIECE_BYTES;
    if (limit >= size()) {
      return size();
    }
    long lineStart = 0;
    for (long cut = limit; cut > limit - PIECE_BYTES / 2; cut--) {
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

  private byte[] normalized(long from, long to) {
    byte[] text = range(from, to);
    int length = 0;
    for (int i = 0; i < text.length; i++) {
      if (text[i] != '\r' || keepsLineEnds) {
        text[length++] = text[i];
      } else if (endsLine(from + i)) {
        text[length++] = '\n';
      }
    }
    return Arrays.copyOf(text, length);
  }

  private void requireUtf8(byte[] text, long line) {
    ByteBuffer in = ByteBuffer.wrap(text);
    if (UTF_8.newDecoder().decode(in, CharBuffer.allocate(text.length), true).isError()) {
      throw new Refusal(
          "The text on %s is not UTF-8. Convert the file, with iconv for example.",
          where(line + lineEnds(text, in.position())));
    }
  }

  private static long lineEnds(byte[] text, int count) {
    return IntStream.range(0, count).filter(i -> text[i] == '\n').count();
  }

  @Override
  void listDocuments(Starts starts) {
    starts.accept(0, 1);
  }

  @Override
  DataSummary check(long bytes, PackingOptions format) {
    long line = 1;
    for (long offset = 0; offset < Math.min(bytes, size()); offset = cutAfter(offset)) {
      byte[] text = normalized(offset, cutAfter(offset));
      requireUtf8(text, line);
      line += lineEnds(text, text.length);
    }
    return DataSummary.TEXT;
  }
}
