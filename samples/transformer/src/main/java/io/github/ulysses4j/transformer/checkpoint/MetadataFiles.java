package io.github.ulysses4j.transformer.checkpoint;

import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.files.ModelFolder;
import io.github.ulysses4j.transformer.train.StartingPoint;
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
 * A model's config, tokenizer and generation settings, as every checkpoint of a run holds them.
 * They are kept in memory, so the folder that they came from may move or change.
 *
 * @param files the contents, by their paths within the folder
 */
record MetadataFiles(Map<String, byte[]> files) {
  private static final long MAX_FILE_BYTES = 256 << 20;

  /** {@code readsText} tells whether the run's data has text, and not ids alone. */
  static MetadataFiles of(StartingPoint origin, boolean readsText) {
    var files = new TreeMap<String, byte[]>();
    origin.model().companions().forEach((name, file) -> files.put(name, read(file)));
    files.put(
        ModelFolder.CONFIG,
        origin.resumed().isPresent()
            ? read(origin.manifest().orElseThrow().folder().resolve(ModelFolder.CONFIG))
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

  private static byte[] read(Path file) {
    try {
      Refusal.require(
          Files.size(file) <= MAX_FILE_BYTES && Files.isRegularFile(file),
          "%s is not a regular file of at most 256 MiB. Check the folder.",
          file);
      return Files.readAllBytes(file);
    } catch (IOException e) {
      throw Refusal.unreadable(file, e);
    }
  }

  /** Returns the names of the files that a model may have, and this one has not. */
  List<String> absent() {
    return ModelFolder.COMPANIONS.stream().filter(name -> !files.containsKey(name)).toList();
  }

  /** Returns whether a folder has this description's file of that name, byte for byte. */
  boolean isIn(Path folder, String name) throws IOException {
    byte[] bytes = files.get(name);
    if (bytes == null) {
      return false;
    }
    Path file = folder.resolve(name);
    return Files.isRegularFile(file)
        && Files.size(file) == bytes.length
        && Arrays.equals(Files.readAllBytes(file), bytes);
  }
}
