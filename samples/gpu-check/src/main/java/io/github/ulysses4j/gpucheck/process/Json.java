package io.github.ulysses4j.gpucheck.process;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.util.Optional;

/** The JSON that the check's programs print, one object on a line. */
public final class Json {
  public static final ObjectMapper MAPPER = new ObjectMapper();

  private Json() {}

  /** Returns the last object. Libraries may print other lines around it. */
  public static Optional<JsonNode> lastObjectIn(String output) {
    return output.lines().flatMap(line -> parse(line).stream()).reduce((_, last) -> last);
  }

  /** Returns nothing for a line that is not an object, such as one that a crash cut short. */
  public static Optional<JsonNode> parse(String line) {
    try {
      return Optional.of(MAPPER.readTree(line)).filter(JsonNode::isObject);
    } catch (JsonProcessingException e) {
      return Optional.empty();
    }
  }
}
