package io.github.ulysses4j.gpucheck.step;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.gpucheck.process.ChildJson;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.List;

/** Progress of a suite's JVM. Each event is appended to a file at once, to survive a crash. */
record TestEvent(Kind kind, String test, String detail) {
  enum Kind {
    STARTED,
    PASSED,
    SKIPPED,
    FAILED,
    ALL_DONE
  }

  static List<TestEvent> readAll(Path file) throws IOException {
    // Not readString, which refuses a character that a crash cut in two.
    String text = new String(Files.readAllBytes(file), UTF_8);
    var events = new ArrayList<TestEvent>();
    for (var object : ChildJson.objectsIn(text)) {
      events.add(ChildJson.toRecord(TestEvent.class, object));
    }
    return events;
  }

  void appendTo(Path file) {
    try {
      String line = ChildJson.MAPPER.asString(this) + "\n";
      Files.write(file, line.getBytes(UTF_8), StandardOpenOption.APPEND);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
