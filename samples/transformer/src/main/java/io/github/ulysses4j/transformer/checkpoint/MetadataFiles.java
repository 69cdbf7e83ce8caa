package io.github.ulysses4j.transformer.checkpoint;

import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.SmallFiles;
import io.github.ulysses4j.transformer.files.ModelFolder;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/**
 * The config, tokenizer and generation files that go into every checkpoint of a run. They are kept
 * in memory, so the folder that they came from may move or change.
 *
 * @param files the contents, by their paths within the folder
 */
public record MetadataFiles(Map<String, byte[]> files) {
  private static final int MAX_FILE_MIB = 256;

  /** {@code readsText} tells whether the run's data has text, and not ids alone. */
  public static MetadataFiles of(StartingPoint origin, boolean readsText) {
    var files = new TreeMap<String, byte[]>();
    origin
        .model()
        .companions()
        .forEach((name, file) -> files.put(name, SmallFiles.read(file, MAX_FILE_MIB)));
    files.put(
        ModelFolder.CONFIG,
        origin.resumed().isPresent()
            ? SmallFiles.read(
                origin.manifest().orElseThrow().folder().resolve(ModelFolder.CONFIG), MAX_FILE_MIB)
            : config(origin.model(), readsText));
    return new MetadataFiles(files);
  }

  private static byte[] config(ModelFolder model, boolean readsText) {
    Map<String, @Nullable Object> config = new LinkedHashMap<>(model.config().json());
    config.put(config.containsKey("torch_dtype") ? "torch_dtype" : "dtype", "float32");
    config.computeIfPresent("dtype", (_, _) -> "float32");
    if (model.weightFiles().isEmpty() && !readsText && model.config().vocabulary() != 256) {
      // The ids came from a tokenizer that is not in the folder.
      config.put(ModelFolder.BYTE_LEVEL, false);
    }
    return JsonObject.format(config);
  }

  /** Returns the tokenizer and generation files that this model does not have. */
  List<String> absent() {
    return ModelFolder.COMPANIONS.stream().filter(name -> !files.containsKey(name)).toList();
  }

  /** Returns whether a folder already has the named file, with exactly these contents. */
  boolean isIn(Path folder, String name) throws IOException {
    byte[] bytes = files.get(name);
    Path file = folder.resolve(name);
    return bytes != null
        && Files.isRegularFile(file)
        && Files.size(file) == bytes.length
        && Arrays.equals(Files.readAllBytes(file), bytes);
  }
}
