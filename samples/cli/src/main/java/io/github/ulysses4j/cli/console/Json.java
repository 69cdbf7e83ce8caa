package io.github.ulysses4j.cli.console;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import java.io.IOException;
import java.io.StringWriter;
import java.io.UncheckedIOException;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** One JSON object, on one line, with its fields in the order given. */
public final class Json {
  private final Map<String, @Nullable Object> fields = new LinkedHashMap<>();

  /** Adds a field. A number that is not finite becomes null, since JSON has no such numbers. */
  public Json with(String name, @Nullable Object value) {
    fields.put(name, value);
    return this;
  }

  @Override
  public String toString() {
    var text = new StringWriter();
    try (JsonGenerator generator = new JsonFactory().createGenerator(text)) {
      generator.setHighestNonEscapedChar(127);
      write(generator, this);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return text.toString();
  }

  private static void write(JsonGenerator generator, @Nullable Object value) throws IOException {
    switch (value) {
      case null -> generator.writeNull();
      case Boolean flag -> generator.writeBoolean(flag);
      case Number number when !Double.isFinite(number.doubleValue()) -> generator.writeNull();
      case Number number -> generator.writeNumber(number.toString());
      case List<?> items -> {
        generator.writeStartArray();
        for (Object item : items) {
          write(generator, item);
        }
        generator.writeEndArray();
      }
      case Json object -> {
        generator.writeStartObject();
        for (var field : object.fields.entrySet()) {
          generator.writeFieldName(field.getKey());
          write(generator, field.getValue());
        }
        generator.writeEndObject();
      }
      default -> generator.writeString(value.toString());
    }
  }
}
