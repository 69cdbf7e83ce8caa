package io.github.ulysses4j.transformer.files;

import io.github.ulysses4j.transformer.JsonObject;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import org.junit.jupiter.api.Named;

/** Small files of a model's folder, and what {@code transformers} makes of them. */
public final class FolderCases {
  public static final Path LLAMA = Path.of("src/test/resources/model-cases/tiny-llama");

  private FolderCases() {}

  /** Returns all that {@code make_folder_cases.py} wrote. */
  public static JsonObject all() {
    return JsonObject.read(Path.of("src/test/resources/folder-cases.json"));
  }

  /** Returns the cases of one kind, each named by its files. */
  public static List<Named<JsonObject>> of(String kind) {
    return all().list(kind).stream()
        .map(fields -> new JsonObject(kind, (Map<?, ?>) fields))
        .map(json -> Named.of(String.valueOf(json.get("files")), json))
        .toList();
  }

  public static int[] ints(@Nullable Object list) {
    return ((List<?>) Objects.requireNonNull(list))
        .stream().mapToInt(id -> ((Number) id).intValue()).toArray();
  }

  /** Writes a tokenizer's vocabulary, by its name among the script's bases. */
  public static void writeBase(Path folder, String name) throws IOException {
    for (Named<JsonObject> base : of("bases")) {
      if (base.getPayload().text("name").equals(name)) {
        write(folder, base.getPayload().object("files"));
      }
    }
  }

  /**
   * Writes each file. A config's fields are laid over those of tiny-llama, and a tokenizer.model is
   * in Base64.
   */
  public static void write(Path folder, JsonObject files) throws IOException {
    Map<String, @Nullable Object> config =
        JsonObject.read(LLAMA.resolve(ModelFolder.CONFIG)).fields();
    for (String name : files.fields().keySet()) {
      if (name.equals(ModelFolder.CONFIG)) {
        config.putAll(files.object(name).fields());
      } else if (name.equals("tokenizer.model")) {
        Files.write(folder.resolve(name), Base64.getDecoder().decode(files.text(name)));
      } else if (files.get(name) instanceof String text) {
        Files.writeString(folder.resolve(name), text);
      } else {
        Files.write(folder.resolve(name), JsonObject.format(files.object(name).fields()));
      }
    }
    Files.write(folder.resolve(ModelFolder.CONFIG), JsonObject.format(config));
  }

  /** As the other {@code write}, from JSON in single quotes and without its outer braces. */
  public static void write(Path folder, String files) throws IOException {
    write(
        folder,
        JsonObject.parse(
            "files", ("{" + files.replace('\'', '"') + "}").getBytes(StandardCharsets.UTF_8)));
  }
}
