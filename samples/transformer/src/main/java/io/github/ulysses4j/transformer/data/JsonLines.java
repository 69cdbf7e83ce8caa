package io.github.ulysses4j.transformer.data;

import static io.github.ulysses4j.transformer.Refusal.require;

import io.github.ulysses4j.transformer.JsonObject;
import java.lang.foreign.Arena;
import java.nio.file.Path;
import java.util.function.BiConsumer;

/** Reads a file of any JSON objects, one on each line. */
public final class JsonLines {
  private JsonLines() {}

  /** Gives the first objects to the consumer, each after a name for its line. */
  public static void forEach(Path path, int most, BiConsumer<String, JsonObject> consumer) {
    try (Arena arena = Arena.ofConfined()) {
      DataFile file = DataFile.open(path, arena);
      require(
          file instanceof JsonLinesFile && file.at(0) != '[',
          "%s is not JSON Lines. Give a .jsonl file with one object on each line; jq -c '.[]' makes one of an array.",
          path);
      ((JsonLinesFile) file).forEachObject(most, consumer);
    }
  }
}
