package io.github.ulysses4j.transformer.data;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.tokenizer.Tokenizer;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.CharBuffer;
import java.util.Arrays;
import java.util.stream.IntStream;

/** A text file, which is one document. CRLF and CR read as LF, unless line ends are kept. */
final class TextFile extends DataFile {

  private final boolean keepsLineEnds;

  TextFile(String name, MemorySegment bytes, boolean keepsLineEnds) {
    super(name, bytes);
    this.keepsLineEnds = keepsLineEnds;
  }

  @Override
  TokenChunk read(DataPosition at, PackingOptions packing) {
    return read(at.offset(), at.line(), packing.tokenizer());
  }

  /** Reads the chunk that starts at a byte offset, which is on this line. */
  TokenChunk read(long offset, long line, Tokenizer tokenizer) {
    long end = chunkEnd(offset);
    long from = contextStart(offset);
    byte[] text = normalized(offset, end);
    requireUtf8(text, line);
    int[] ids =
        text.length == 0
            ? new int[0]
            : tokenizer.encode(normalized(from, offset), text, end == size(), name);
    return new TokenChunk(ids, ids, end == size(), end, line + lineEnds(text, text.length));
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
  void listDocuments(DocumentStarts starts) {
    starts.accept(0, 1);
  }

  @Override
  DataSummary check(long bytes, PackingOptions packing) {
    long line = 1;
    for (long offset = 0; offset < Math.min(bytes, size()); offset = chunkEnd(offset)) {
      byte[] text = normalized(offset, chunkEnd(offset));
      requireUtf8(text, line);
      line += lineEnds(text, text.length);
    }
    return DataSummary.TEXT;
  }
}
