package io.github.ulysses4j.gpucheck.process;

import com.fasterxml.jackson.jr.ob.JSON;
import com.fasterxml.jackson.jr.ob.JSON.Feature;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** Reads the output of the check's child processes, which print one JSON object per line. */
public final class ChildJson {
  /** Writes a record's components, and then its public {@code getX} and {@code isX} methods. */
  public static final JSON MAPPER =
      JSON.std.with(
          Feature.WRITE_NULL_PROPERTIES, Feature.WRITE_RECORD_FIELDS_IN_DECLARATION_ORDER);

  private ChildJson() {}

  /** Skips other lines, such as a library's log messages or an object that a crash cut short. */
  public static List<Map<String, Object>> objectsIn(String output) {
    return output.lines().flatMap(ChildJson::parse).toList();
  }

  /** Returns the last object, or an empty map if there is none. */
  public static Map<String, Object> lastObjectIn(String output) {
    return objectsIn(output).stream().reduce(Map.of(), (_, last) -> last);
  }

  public static <T> T toRecord(Class<T> type, Map<String, Object> object) throws IOException {
    return MAPPER.beanFrom(type, MAPPER.asString(object));
  }

  /** Follows field names through nested objects. Returns "" if a field is missing or null. */
  public static Object get(Object object, String... path) {
    for (String name : path) {
      Object value = object instanceof Map<?, ?> fields ? fields.get(name) : null;
      object = value == null ? "" : value;
    }
    return object;
  }

  /** Returns NaN if the field is not a number. */
  public static double number(Object object, String name) {
    return get(object, name) instanceof Number number ? number.doubleValue() : Double.NaN;
  }

  private static Stream<Map<String, Object>> parse(String line) {
    try {
      return Stream.ofNullable(MAPPER.mapFrom(line));
    } catch (IOException _) {
      return Stream.empty();
    }
  }
}
