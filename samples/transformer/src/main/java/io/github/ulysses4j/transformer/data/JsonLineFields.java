package io.github.ulysses4j.transformer.data;

import static io.github.ulysses4j.transformer.Refusal.require;

import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.Refusal;
import java.io.IOException;
import java.util.List;
import java.util.function.BiPredicate;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Interprets one line of training data, parsed with {@link #valueOf}. A field that would change the
 * loss is either applied or refused, and never ignored.
 */
record JsonLineFields(JsonObject json, String where, PackingOptions packing) {
  private static final String IDS = "input_ids";
  private static final List<String> MASKS = List.of("completion_mask", "assistant_masks");
  private static final List<String> ARRAYS = List.of(IDS, "labels", "attention_mask");

  /**
   * Other trainers' names for masks, weights, targets and document boundaries. Their conventions
   * differ, so they are refused unless all their values are 1.
   */
  private static final Pattern UNSUPPORTED =
      Pattern.compile(
          "(?i)(?!special_tokens_mask$)(.*_)?mask(s|_ids)?"
              + "|((loss|token|label|sample|example)_)?weights?|loss_scales?"
              + "|(shift|shifted|target|label)_(labels|ids)"
              + "|(seq|sequence|doc|document)_(lens|lengths)|cu_seq_?lens.*"
              + "|(seq|sequence|doc|document|segment)_ids"
              + "|(prompt|prefix)_len(gth)?|(completion|response)_start(_idx|_index)?");

  /** An array's leading integers. If it is not complete, {@code other} is what came next. */
  @SuppressWarnings("ArrayRecordComponent") // never compared
  private record Numbers(int[] values, boolean isComplete, @Nullable Object other) {
    @Override
    public String toString() {
      return "an array";
    }
  }

  /** Reads arrays of numbers without boxing them, and skips fields that training ignores. */
  static @Nullable Object valueOf(String name, JsonParser parser) throws IOException {
    if (parser.isExpectedStartArrayToken() && holdsNumbers(name)) {
      return numbers(parser, !name.equals(IDS) && !name.equals("labels"));
    }
    if (name.equals("text") || holdsNumbers(name) || parser.hasToken(JsonToken.VALUE_NULL)) {
      return JsonObject.valueAt(parser);
    }
    parser.skipChildren();
    return "there";
  }

  private static boolean holdsNumbers(String name) {
    return ARRAYS.contains(name)
        || name.equals("position_ids")
        || UNSUPPORTED.matcher(name).matches();
  }

  private static Numbers numbers(JsonParser parser, boolean takesFlags) throws IOException {
    IntStream.Builder values = IntStream.builder();
    while (parser.nextToken() != JsonToken.END_ARRAY) {
      Object value =
          parser.currentToken().isNumeric() ? parser.getNumberValue() : JsonObject.valueAt(parser);
      if (value instanceof Number number
          && JsonObject.isWhole(number, Integer.MIN_VALUE, Integer.MAX_VALUE)) {
        values.add(number.intValue());
      } else if (takesFlags && value instanceof Boolean flag) {
        values.add(flag ? 1 : 0);
      } else {
        while (parser.nextToken() != JsonToken.END_ARRAY) {
          parser.skipChildren();
        }
        return new Numbers(values.build().toArray(), false, value);
      }
    }
    return new Numbers(values.build().toArray(), true, null);
  }

  boolean hasIds() {
    return json.has(IDS);
  }

  /** Returns whether the line says which of its tokens to learn. */
  boolean isLabelled() {
    return json.has("labels") || MASKS.stream().anyMatch(json::has);
  }

  /** Returns a line's text, as a {@link String} or a {@link LongJsonString}. */
  Object text() {
    json.check(json.has("text"), "text", "a line needs text or input_ids");
    json.check(!json.has("labels"), "labels", "labels go with input_ids. Give those, or remove it");
    if (packing.keepsSamplesWhole()) {
      for (String mask : MASKS) {
        json.check(!json.has(mask), mask, "a mask goes with input_ids. Give those, or remove it");
      }
      require(
          !(json.has("prompt") && json.has("completion")),
          "On %s, text is learned whole, but prompt and completion say to learn only a part."
              + " Give input_ids with a completion_mask, or remove those two fields.",
          where);
      refuseUnsupported();
    }
    return json.get("text") instanceof LongJsonString text ? text : json.text("text");
  }

  /** Returns a line's input_ids and labels. The arguments locate the next line. */
  TokenChunk tokens(long nextOffset, long nextLine) {
    int last = packing.tokenizer().vocabulary() - 1;
    String range = "this model's ids are the whole numbers from 0 to " + last;
    int[] ids = array(IDS, (_, id) -> id >= 0 && id <= last, range);
    int[] labels =
        json.has("labels")
            ? perToken(
                "labels",
                ids,
                (_, id) -> id == PackedRow.IGNORED || (id >= 0 && id <= last),
                range + ", and -100 is ignored")
            : ids;
    if (!packing.keepsSamplesWhole()) {
      refusePadding();
      return new TokenChunk(ids, labels, true, nextOffset, nextLine);
    }
    for (String name : MASKS) {
      labels = json.has(name) ? masked(labels, name) : labels;
    }
    refuseUnsupported();
    boolean fits = ids.length <= packing.length();
    require(
        fits || !hasPrompt(labels),
        "The sample on %s has %d tokens, but a row has %d, and a cut would part its answer from"
            + " its prompt. Raise --seq, or shorten the sample.",
        where,
        ids.length,
        packing.length());
    return new TokenChunk(ids, labels, fits && isLabelled(), true, nextOffset, nextLine, 0);
  }

  private int[] masked(int[] labels, String name) {
    int[] mask = perToken(name, labels, (_, it) -> it == 0 || it == 1, "a mask holds 0 and 1");
    return IntStream.range(0, mask.length)
        .map(i -> mask[i] == 1 ? labels[i] : PackedRow.IGNORED)
        .toArray();
  }

  /** Returns whether a real label follows an ignored one. The first label is never a target. */
  private static boolean hasPrompt(int[] labels) {
    return IntStream.range(2, labels.length)
        .anyMatch(i -> labels[i - 1] == PackedRow.IGNORED && labels[i] != PackedRow.IGNORED);
  }

  private void refusePadding() {
    check(
        "attention_mask",
        (_, it) -> it == 1,
        "documents are packed, not padded. Remove the padding");
  }

  private void refuseUnsupported() {
    refusePadding();
    check(
        "position_ids",
        Integer::equals,
        "a line is one document, whose positions count from 0. Give each document its own line");
    String rule =
        "train does not apply this field, which would change the loss. Say what to learn with"
            + " labels or completion_mask, and remove or rename it";
    for (String name : json.unreadFields()) {
      if (UNSUPPORTED.matcher(name).matches() && !MASKS.contains(name)) {
        switch (json.get(name)) {
          case Numbers numbers when !(numbers.other() instanceof String) ->
              check(name, (_, it) -> it == 1, rule);
          case Number number -> json.check(number.doubleValue() == 1, name, rule);
          case Boolean flag -> json.check(flag, name, rule);
          case null, default -> {} // strings and objects are only metadata
        }
      }
    }
  }

  private void check(String name, BiPredicate<Integer, Integer> allows, String rule) {
    if (json.has(name)) {
      var _ = array(name, allows, rule);
    }
  }

  private int[] perToken(
      String name, int[] ids, BiPredicate<Integer, Integer> allows, String rule) {
    int[] values = array(name, allows, rule);
    require(
        values.length == ids.length,
        "There are %d %s and %d input_ids on %s. Give one for each id, unshifted.",
        values.length,
        name.equals("labels") ? name : "values of " + name,
        ids.length,
        where);
    return values;
  }

  /** Returns an array, and refuses it unless {@code allows} accepts every index and value. */
  private int[] array(String name, BiPredicate<Integer, Integer> allows, String rule) {
    if (!(json.get(name) instanceof Numbers numbers)) {
      throw json.refusal(name, "it must be an array");
    }
    int[] values = numbers.values();
    int good = 0;
    while (good < values.length && allows.test(good, values[good])) {
      good++;
    }
    if (good < values.length || !numbers.isComplete()) {
      Object bad = good < values.length ? (Object) values[good] : numbers.other();
      throw new Refusal(
          "In %s, %.60s[%d] is %s, but %s.", where, name, good, JsonObject.show(bad), rule);
    }
    return values;
  }
}
