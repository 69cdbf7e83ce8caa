package io.github.ulysses4j.transformer.data;

import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.tokenizer.ChunkedText;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.function.BiConsumer;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/** A JSON Lines file: one document on each line, as {@link JsonLineFields} describes. */
public final class JsonLinesFile extends DataFile {
  private static final int MAX_LINE_BYTES = 256 << 20;
  private static final int[] NONE = {};

  /** A parsed line. Its content is a {@link TokenChunk}, a string or a {@link LongJsonString}. */
  private record Line(long offset, long end, boolean isLabelled, Object content) {}

  /** The last line read, so that a long one is parsed once for all its chunks. */
  private @Nullable Line last;

  JsonLinesFile(String name, MemorySegment bytes) {
    super(name, bytes);
  }

  @Override
  TokenChunk read(DataPosition at, PackingOptions packing) {
    Line line = lineAt(at.offset(), at.line(), packing);
    if (line.content() instanceof LongJsonString text) {
      return text.read(at, line.end(), packing.tokenizer());
    }
    Refusal.require(
        at.textOffset() == 0, "%s is shorter than the run knew it. Restore it.", where(at.line()));
    if (line.content() instanceof String text) {
      int[] ids =
          text.isEmpty() ? NONE : packing.tokenizer().encodeDocument(text, where(at.line()));
      return new TokenChunk(ids, ids, true, line.end(), at.line() + 1);
    }
    return (TokenChunk) line.content();
  }

  private Line lineAt(long offset, long number, PackingOptions packing) {
    if (last == null || last.offset() != offset) {
      last = parseLine(offset, number, packing);
    }
    return last;
  }

  private Line parseLine(long offset, long number, PackingOptions packing) {
    long end = endOfLine(offset, number);
    if (isBlank(offset, end)) {
      return new Line(offset, end, false, new TokenChunk(NONE, NONE, true, end, number + 1));
    }
    boolean isLong = end - offset > ChunkedText.MAX_UNCHUNKED;
    JsonObject.ValueReader values =
        (field, parser) ->
            isLong && field.equals("text") && parser.hasToken(JsonToken.VALUE_STRING)
                ? textAt(offset, number, parser)
                : JsonLineFields.valueOf(field, parser);
    var fields = new JsonLineFields(parse(offset, end, number, values), where(number), packing);
    Object content = fields.hasIds() ? fields.tokens(end, number + 1) : fields.text();
    if (content instanceof LongJsonString text) {
      content = text.ifShort().map(Object.class::cast).orElse(text);
    }
    return new Line(offset, end, fields.isLabelled(), content);
  }

  /**
   * Leaves the string in the file; the parser still validates it while skipping it. For UTF-16
   * input the parser reports no byte offset, so the string is read whole.
   */
  private Object textAt(long offset, long number, JsonParser parser) throws IOException {
    long quote = parser.currentTokenLocation().getByteOffset();
    return quote < 0
        ? parser.getText()
        : new LongJsonString(this, offset + quote + 1, where(number));
  }

  private JsonObject parse(long offset, long end, long line, JsonObject.ValueReader values) {
    if (at(offset) == '[') {
      throw new Refusal(
          "%s is not a JSON object. jq -c '.[]' makes JSON Lines of an array.", where(line));
    }
    if (at(offset) == '{' && isBlank(offset + 1, end)) {
      throw new Refusal(
          "%s opens an object of several lines. jq -c . puts each object on one line.",
          where(line));
    }
    return JsonObject.parseLine(where(line), stream(offset, end), values);
  }

  /** Parses up to {@code max} lines of any JSON Lines file, each with a name for its line. */
  public static void forEach(Path path, int max, BiConsumer<String, JsonObject> consumer) {
    try (Arena arena = Arena.ofConfined()) {
      DataFile file = DataFile.open(path, arena);
      Refusal.require(
          file instanceof JsonLinesFile && file.at(0) != '[',
          "%s is not JSON Lines. Give a .jsonl file with one object on each line; jq -c '.[]' makes one of an array.",
          path);
      ((JsonLinesFile) file).forEachObject(max, consumer);
    }
  }

  private void forEachObject(int max, BiConsumer<String, JsonObject> consumer) {
    long line = 1;
    for (long offset = 0, left = max; offset < size() && left > 0; line++) {
      requireNotTruncated();
      long end = endOfLine(offset, line);
      if (!isBlank(offset, end)) {
        consumer.accept(
            where(line), parse(offset, end, line, (_, parser) -> JsonObject.valueAt(parser)));
        left--;
      }
      offset = end;
    }
  }

  private long endOfLine(long offset, long line) {
    long limit = Math.min(size(), offset + MAX_LINE_BYTES + 1);
    long end = offset;
    while (end < limit && !endsLine(end)) {
      unloadBehind(offset, end, end + 1);
      end++;
    }
    if (end - offset > MAX_LINE_BYTES) {
      throw new Refusal("%s is over 256 MiB long. Split it.", where(line));
    }
    return Math.min(end + 1, size());
  }

  private boolean isBlank(long from, long to) {
    return LongStream.range(from, to).allMatch(i -> Character.isWhitespace(at(i)));
  }

  @Override
  void listDocuments(DocumentStarts starts) {
    long line = 1;
    for (long offset = 0; offset < size(); line++) {
      long end = endOfLine(offset, line);
      if (!isBlank(offset, end)) {
        starts.accept(offset, line);
      }
      offset = end;
    }
  }

  @Override
  DataSummary check(long bytes, PackingOptions packing) {
    var seen = DataSummary.NOTHING;
    long number = 1;
    for (long offset = 0; offset < Math.min(bytes, size()); number++) {
      Line line = lineAt(offset, number, packing);
      boolean hasText = !(line.content() instanceof TokenChunk) && !line.content().equals("");
      seen = seen.and(new DataSummary(hasText, line.isLabelled()));
      offset = line.end();
    }
    return seen;
  }
}
