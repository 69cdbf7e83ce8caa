package io.github.ulysses4j.cli.console;

import com.fasterxml.jackson.core.JsonFactoryBuilder;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.util.JsonGeneratorDelegate;
import com.fasterxml.jackson.jr.ob.JSON;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.LinkedHashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** Writes maps, lists and scalars with jackson-jr, as one line of JSON in ASCII. */
public final class JsonOutput {
  private static final JSON WRITER =
      JSON.builder(
              new JsonFactoryBuilder()
                  .highestNonEscapedChar(127)
                  .addDecorator((_, generator) -> new NonFiniteAsNull(generator))
                  .build())
          .enable(JSON.Feature.WRITE_NULL_PROPERTIES)
          .build();

  private JsonOutput() {}

  /** Returns an empty JSON object, which keeps its fields in the order that they are put. */
  public static Map<String, @Nullable Object> object() {
    return new LinkedHashMap<>();
  }

  public static String format(Object value) {
    try {
      return WRITER.asString(value);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** JSON has no NaN or infinity. */
  private static final class NonFiniteAsNull extends JsonGeneratorDelegate {
    NonFiniteAsNull(JsonGenerator generator) {
      super(generator);
    }

    @Override
    public void writeNumber(double value) throws IOException {
      if (Double.isFinite(value)) {
        super.writeNumber(value);
      } else {
        writeNull();
      }
    }
  }
}
