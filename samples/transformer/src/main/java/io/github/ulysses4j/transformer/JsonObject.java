package io.github.ulysses4j.transformer;

import static io.github.ulysses4j.transformer.Refusal.require;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonLocation;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.StreamReadConstraints;
import com.fasterxml.jackson.core.StreamReadFeature;
import com.fasterxml.jackson.core.exc.StreamConstraintsException;
import com.fasterxml.jackson.core.json.JsonReadFeature;
import com.fasterxml.jackson.core.json.JsonWriteFeature;
import com.fasterxml.jackson.jr.ob.JSON;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * A JSON object whose getters refuse a wrong value with a message that names the field and the
 * file. A null field counts as absent. {@link #unreadFields} lists the fields that no getter has
 * read, so that a caller can refuse settings that it would otherwise ignore.
 */
public final class JsonObject {
  private static final int MAX_FILE_MIB = 64;
  private static final int MAX_DEPTH = 32;

  /** Each value, name and bracket becomes an object, so this limit bounds the heap. */
  private static final int MAX_TOKENS = 1 << 24;

  /** Jackson ends its messages with locations and settings that a user cannot act on. */
  private static final Pattern PARSER_DETAILS =
      Pattern.compile("(?s)(\\?? \\((start marker|for \\w+ start|not recognized as)|: enable `).*");

  private static final int MAX_SHOWN = 60;
  private static final JsonFactory FACTORY =
      JsonFactory.builder()
          .enable(StreamReadFeature.STRICT_DUPLICATE_DETECTION)
          // Python reads and writes NaN, Infinity and -Infinity without quotes.
          .enable(JsonReadFeature.ALLOW_NON_NUMERIC_NUMBERS)
          .disable(JsonWriteFeature.WRITE_NAN_AS_STRINGS)
          .streamReadConstraints(
              StreamReadConstraints.builder()
                  .maxNestingDepth(MAX_DEPTH)
                  .maxTokenCount(MAX_TOKENS)
                  .maxStringLength(Integer.MAX_VALUE)
                  .build())
          .build();
  private static final JSON BINDING =
      JSON.builder(FACTORY)
          .enable(JSON.Feature.WRITE_NULL_PROPERTIES, JSON.Feature.PRETTY_PRINT_OUTPUT)
          .build();

  private final String where;
  private final Map<String, @Nullable Object> fields = new LinkedHashMap<>();
  private final Set<String> asked = new HashSet<>();

  /** Reads one field's value. The parser is at the value's first token. */
  public interface ValueReader {
    @Nullable Object read(String name, JsonParser parser) throws IOException;
  }

  /** Copies the fields. {@code where} names the object in error messages. */
  public JsonObject(String where, Map<?, ?> fields) {
    this.where = where;
    fields.forEach((name, value) -> this.fields.put(String.valueOf(name), value));
  }

  /** Reads a file, which may start with a byte-order mark. */
  public static JsonObject read(Path file) {
    return parse(file.toString(), SmallFiles.read(file, MAX_FILE_MIB));
  }

  /** Parses exactly one object. */
  public static JsonObject parse(String where, byte[] text) {
    return parse(
        where,
        new ByteArrayInputStream(text),
        (_, parser) -> valueAt(parser),
        e -> placeOf(e, text));
  }

  /** Parses a line of one object as a stream, and keeps only what the reader returns. */
  public static JsonObject parseLine(String where, InputStream line, ValueReader values) {
    return parse(where, line, values, _ -> "");
  }

  /** Reads a whole value, as maps, lists, strings, numbers and booleans. */
  public static @Nullable Object valueAt(JsonParser parser) throws IOException {
    return BINDING.anyFrom(parser);
  }

  private static JsonObject parse(
      String where, InputStream text, ValueReader values, Function<IOException, String> place) {
    try (JsonParser parser = FACTORY.createParser(text)) {
      require(
          parser.nextToken() == JsonToken.START_OBJECT,
          "%s is not a JSON object. It must start with '{'.",
          where);
      var fields = new LinkedHashMap<String, @Nullable Object>();
      while (parser.nextToken() == JsonToken.FIELD_NAME) {
        String name = parser.currentName();
        parser.nextToken();
        fields.put(name, values.read(name, parser));
      }
      require(parser.nextToken() == null, "%s goes on after its JSON object. Keep one.", where);
      return new JsonObject(where, fields);
    } catch (StreamConstraintsException e) {
      throw new Refusal(
          "%s is past a limit: %s. Split it, or remove that part.",
          where, e.getOriginalMessage().replaceFirst(", from `.*`", ""));
    } catch (IOException e) {
      String problem =
          e instanceof JsonProcessingException json ? json.getOriginalMessage() : e.getMessage();
      throw new Refusal(
          "%s is not valid JSON%s: %.300s. Mend it.",
          where, place.apply(e), PARSER_DETAILS.matcher(String.valueOf(problem)).replaceFirst(""));
    }
  }

  /** Returns the error's line for a message, or nothing if the text has only one line. */
  private static String placeOf(IOException e, byte[] text) {
    JsonLocation at = e instanceof JsonProcessingException json ? json.getLocation() : null;
    boolean hasLines = new String(text, ISO_8859_1).strip().lines().skip(1).findAny().isPresent();
    return at != null && hasLines ? " on line " + at.getLineNr() : "";
  }

  /** Returns maps, lists, strings and numbers as indented JSON. */
  public static byte[] format(Object value) {
    try {
      return (BINDING.asString(value) + "\n").getBytes(UTF_8);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Returns a copy of the fields, in their order. */
  public Map<String, @Nullable Object> fields() {
    return new LinkedHashMap<>(fields);
  }

  /** Returns a field's value as parsed, or null. */
  public @Nullable Object get(String name) {
    asked.add(name);
    return fields.get(name);
  }

  /** Returns whether a field is there and not null. */
  public boolean has(String name) {
    return get(name) != null;
  }

  /** Returns whether a field is there, even as null. */
  public boolean mentions(String name) {
    return fields.containsKey(name);
  }

  /** Returns a whole number within the bounds, which are inclusive. */
  public long integer(String name, long min, long max) {
    if (get(name) instanceof Number number && isWhole(number, min, max)) {
      return number.longValue();
    }
    throw refusal(name, "it must be a whole number from %d to %d".formatted(min, max));
  }

  /** Returns whether a number is whole and within the bounds. */
  public static boolean isWhole(Number number, long min, long max) {
    long value = number.longValue();
    return number.doubleValue() == (double) value && value >= min && value <= max;
  }

  /** Returns the token ids among a field's values, and refuses the field for any other value. */
  public List<Integer> ids(String name, List<?> values, int min, String rule) {
    check(
        values.stream()
            .allMatch(id -> id instanceof Number n && isWhole(n, min, Integer.MAX_VALUE)),
        name,
        rule);
    return values.stream().map(id -> ((Number) id).intValue()).toList();
  }

  /** Returns a finite number. */
  public double number(String name) {
    if (get(name) instanceof Number number && Double.isFinite(number.doubleValue())) {
      return number.doubleValue();
    }
    throw refusal(name, "it must be a finite number");
  }

  /** Returns a number above 0, or the fallback if there is none. */
  public double positive(String name, double fallback) {
    double value = has(name) ? number(name) : fallback;
    check(value > 0, name, "it must be above 0");
    return value;
  }

  /** As {@link #positive}, for a number that must stay finite and above 0 as a float. */
  public double positiveFloat(String name, double fallback) {
    double value = positive(name, fallback);
    check(
        (float) value > 0 && Float.isFinite((float) value), name, "it must be within f32's range");
    return value;
  }

  /** Converts text from the named field to a path. */
  public Path path(String name, String text) {
    try {
      return Path.of(text);
    } catch (InvalidPathException _) {
      throw refusal(name, "a file's name must be in the locale's characters. Try LC_ALL=C.UTF-8");
    }
  }

  public boolean flag(String name, boolean fallback) {
    return has(name) ? typed(name, Boolean.class, "true or false") : fallback;
  }

  public String text(String name) {
    return typed(name, String.class, "a string");
  }

  public List<?> list(String name) {
    return typed(name, List.class, "an array");
  }

  public JsonObject object(String name) {
    return new JsonObject(name + " of " + where, typed(name, Map.class, "an object"));
  }

  private <T> T typed(String name, Class<T> type, String described) {
    Object value = get(name);
    if (value == null || !type.isInstance(value)) {
      throw refusal(name, "it must be " + described);
    }
    return type.cast(value);
  }

  /** Returns the names of the non-null fields that no getter has read. */
  public List<String> unreadFields() {
    return fields.keySet().stream()
        .filter(name -> !asked.contains(name) && fields.get(name) != null)
        .toList();
  }

  /** Refuses a field unless the condition holds. */
  public void check(boolean condition, String name, String rule) {
    if (!condition) {
      throw refusal(name, rule);
    }
  }

  /** Returns a refusal that names the field, its value and the rule. */
  public Refusal refusal(String name, String rule) {
    Object value = fields.get(name);
    String shown = value == null ? "missing" : show(value);
    return new Refusal("In %s, %s is %s, but %s.", where, shortened(name), shown, rule);
  }

  /** Formats a value for a message, so that the string "1" does not look like the number 1. */
  public static String show(@Nullable Object value) {
    if (value instanceof String text) {
      String quoted = shortened("'" + text + "'");
      return quoted.matches("'([-+.\\deE]*\\d|true|false)'") ? "the string " + quoted : quoted;
    }
    return shortened(String.valueOf(value));
  }

  private static String shortened(String text) {
    return text.length() > MAX_SHOWN ? text.substring(0, MAX_SHOWN) + "..." : text;
  }
}
