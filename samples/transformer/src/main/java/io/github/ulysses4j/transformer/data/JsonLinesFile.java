package io.github.ulysses4j.transformer.data;

import static io.github.ulysses4j.transformer.Refusal.require;

import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.Refusal;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.BiConsumer;
import java.util.function.Function;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/** A document on each line: {@code text} or {@code input_ids}, and perhaps {@code labels}. */
final class JsonLinesFile extends DataFile {
  private static final int MAX_LINE_BYTES = 256 << 20;
  private static final int[] NONE = {};

  JsonLinesFile(String name, MemorySegment bytes) {
    super(name, bytes);
  }

  @Override
  Piece read(long offset, long line, Tokenizer tokenizer) {
    return read(
        offset, line, tokenizer.vocabulary(), text -> tokenizer.encodeDocument(text, where(line)));
  }

  private Piece read(long offset, long line, int vocabulary, Function<String, int[]> tokenize) {
    long end = endOfLine(offset, line);
    if (isBlank(offset, end)) {
      return new Piece(NONE, NONE, true, end, line + 1);
    }
    JsonObject json = parse(offset, end, line);
    if (!json.has("input_ids")) {
      json.check(json.has("text"), "text", "a line needs text or input_ids");
      json.check(
          !json.has("labels"), "labels", "labels go with input_ids. Give those, or remove it");
      String text = json.text("text");
      int[] ids = text.isEmpty() ? NONE : tokenize.apply(text);
      return new Piece(ids, ids, true, end, line + 1);
    }
    int[] ids = ids(json, "input_ids", line, vocabulary);
    int[] labels = json.has("labels") ? ids(json, "labels", line, vocabulary) : ids;
    require(
        labels.length == ids.length,
        "There are %d labels and %d input_ids on %s. Give a label for each id, unshifted.",
        labels.length,
        ids.length,
        where(line));
    json.check(
        !json.has("attention_mask")
            || json.list("attention_mask").stream().allMatch(JsonLinesFile::isAttended),
        "attention_mask",
        "documents are packed, not padded. Remove the padding");
    return new Piece(ids, labels, true, end, line + 1);
  }

  private JsonObject parse(long offset, long end, long line) {
    if (at(offset) == '[') {
      throw new Refusal(
          "%s is not a JSON object. jq -c '.[]' makes JSON Lines of an array.", where(line));
    }
    return JsonObject.parse(where(line), range(offset, end));
  }

  void forEachObject(int most, BiConsumer<String, JsonObject> consumer) {
    long line = 1;
    for (long offset = 0, left = most; offset < size() && left > 0; line++) {
      requireWhole();
      long end = endOfLine(offset, line);
      if (!isBlank(offset, end)) {
        consumer.accept(where(line), parse(offset, end, line));
        left--;
      }
      offset = end;
    }
  }

  private static boolean isAttended(@Nullable Object mask) {
    return mask instanceof Number number
        ? number.doubleValue() == 1
        : mask instanceof Boolean is && is;
  }

  private int[] ids(JsonObject json, String field, long line, int vocabulary) {
    boolean labels = field.equals("labels");
    List<?> values = json.list(field);
    int[] ids = new int[values.size()];
    for (int i = 0; i < ids.length; i++) {
      if (!(values.get(i) instanceof Number id
          && (JsonObject.isWhole(id, 0, vocabulary - 1)
              || (labels && id.doubleValue() == Row.IGNORED)))) {
        throw new Refusal(
            "In %s, %s[%d] is %s, but this model's ids are the whole numbers from 0 to %d%s.",
            where(line),
            field,
            i,
            JsonObject.show(values.get(i)),
            vocabulary - 1,
            labels ? ", and -100 is ignored" : "");
      }
      ids[i] = id.intValue();
    }
    return ids;
  }

  private long endOfLine(long offset, long line) {
    long limit = Math.min(size(), offset + MAX_LINE_BYTES + 1);
    long last = offset;
    while (last < limit && !endsLine(last)) {
      last++;
    }
    if (last - offset > MAX_LINE_BYTES) {
      throw new Refusal("%s is over 256 MiB long. Split it.", where(line));
    }
    return Math.min(last + 1, size());
  }

  private boolean isBlank(long from, long to) {
    return LongStream.range(from, to).allMatch(i -> Character.isWhitespace(at(i)));
  }

  @Override
  void listDocuments(Starts starts) {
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
  boolean check(long bytes, int vocabulary) {
    var hasText = new AtomicBoolean();
    Function<String, int[]> skip =
        _ -> {
          hasText.set(true);
          return NONE;
        };
    long line = 1;
    for (long offset = 0; offset < Math.min(bytes, size()); line++) {
      offset = read(offset, line, vocabulary, skip).nextOffset();
    }
    return hasText.get();
  }
}
