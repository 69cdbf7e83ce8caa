package io.github.ulysses4j.transformer.files;

import static io.github.ulysses4j.transformer.Refusal.require;

import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.Refusal;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * The files of weights that {@code transformers} would load from a folder.
 *
 * @param ofCheckpoint whether {@code ulysses train} wrote their index
 */
record WeightFiles(List<Path> paths, boolean ofCheckpoint) {
  static final WeightFiles NONE = new WeightFiles(List.of(), false);

  /** The setting in which a config may name the file, or the index. */
  static final String NAMED = "transformers_weights";

  /** The first of these that a folder has is read. */
  private static final List<String> STANDARD_NAMES =
      List.of(
          "model.safetensors",
          ModelFolder.INDEX,
          "pytorch_model.bin",
          "pytorch_model.bin.index.json");

  private static final String ADAPTER = "adapter_config.json";
  private static final Pattern ANY_WEIGHTS =
      Pattern.compile(
          ".*\\.(safetensors|gguf|pth?|h5|msgpack|onnx|npz|ckpt)|pytorch_model.*|.*model.*\\.bin");

  static boolean holdsWeights(Path file) {
    return ANY_WEIGHTS.matcher(String.valueOf(file.getFileName())).matches();
  }

  /** Returns none for a folder without weights, and refuses weights that it cannot read. */
  static WeightFiles of(Path folder, JsonObject config) {
    require(
        Files.notExists(folder.resolve(ADAPTER)),
        "%s asks for an adapter, but those are not applied. Merge it into the weights, or move the file away.",
        folder.resolve(ADAPTER));
    Optional<Path> chosen =
        config.has(NAMED)
            ? Optional.of(fileOf(config, NAMED, folder))
            : STANDARD_NAMES.stream().map(folder::resolve).filter(Files::exists).findFirst();
    if (chosen.isEmpty()) {
      refuseOtherWeights(folder);
      return NONE;
    }
    if (!chosen.get().toString().endsWith(".index.json")) {
      return new WeightFiles(List.of(chosen.get()), false);
    }
    JsonObject index = JsonObject.read(chosen.get());
    JsonObject map = index.object("weight_map");
    require(!map.fields().isEmpty(), "%s lists no weights. Mend it.", chosen.get());
    return new WeightFiles(
        map.fields().keySet().stream().map(name -> fileOf(map, name, folder)).distinct().toList(),
        index.has("ulysses4j"));
  }

  private static void refuseOtherWeights(Path folder) {
    try (Stream<Path> files = Files.list(folder)) {
      Optional<Path> other = files.filter(WeightFiles::holdsWeights).findAny();
      require(
          other.isEmpty(),
          "%s is there, but only one of %s is read. Convert the weights, or name %s to start anew.",
          other.orElse(folder),
          String.join(", ", STANDARD_NAMES),
          folder.resolve(ModelFolder.CONFIG));
    } catch (IOException e) {
      throw Refusal.unreadable(folder, e);
    }
  }

  private static Path fileOf(JsonObject json, String name, Path folder) {
    String file = json.text(name);
    json.check(file.matches("[^/\\\\\\x00]+"), name, "it must name a file of the same folder");
    return folder.resolve(json.path(name, file));
  }
}
