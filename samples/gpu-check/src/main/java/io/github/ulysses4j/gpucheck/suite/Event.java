package io.github.ulysses4j.gpucheck.suite;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.gpucheck.process.Json;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.List;

/** What a suite's JVM tells the check. Each is written at once, and so survives a crash. */
record Event(Kind kind, String test, String detail) {
  enum Kind {
    STARTED,
    PASSED,
    SKIPPED,
    FAILED,
    ALL_DONE
  }

  static List<Event> readAll(Path file) throws IOException {
    // Not readString, which refuses a character that a crash cut in two.
    return new String(Files.readAllBytes(file), UTF_8)
        .lines()
        .flatMap(line -> Json.parse(line).stream())
        .map(object -> Json.MAPPER.convertValue(object, Event.class))
        .toList();
  }

  void appendTo(Path file) {
    try {
      String line = Json.MAPPER.writeValueAsString(this) + "\n";
      Files.write(file, line.getBytes(UTF_8), StandardOpenOption.APPEND);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
