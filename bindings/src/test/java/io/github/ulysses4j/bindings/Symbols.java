package io.github.ulysses4j.bindings;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.bindings.cuda.Cuda;
import java.io.IOException;
import java.io.InputStream;
import java.util.List;

/** The committed lists of what is bound. */
final class Symbols {
  private Symbols() {}

  static List<String> functions(String library) throws IOException {
    try (InputStream list =
        Cuda.class.getResourceAsStream("/META-INF/ulysses4j/symbols/" + library + ".txt")) {
      return new String(list.readAllBytes(), UTF_8)
          .lines()
          .filter(line -> line.startsWith("function "))
          .map(line -> line.substring("function ".length()))
          .toList();
    }
  }
}
