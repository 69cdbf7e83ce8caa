package io.github.ulysses4j.transformer.checkpoint;

import static io.github.ulysses4j.transformer.Refusal.require;

import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.files.ModelFolder;
import io.github.ulysses4j.transformer.model.ParameterGroup;
import io.github.ulysses4j.transformer.train.AdamW;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.TreeMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import java.util.zip.CRC32C;

/**
 * A checkpoint's list of files, with their checksums. It lives in the folder's safetensors index,
 * so one rename commits the weights and the training state together.
 *
 * @param checksums the CRC-32C of each file, by its path within the folder
 * @param absent the tokenizer and generation files that the run did not have
 */
public record CheckpointManifest(
    Path folder, long step, Map<String, Long> checksums, List<String> absent) {
  private static final String KEY = "ulysses4j";
  private static final int FORMAT = 1;

  private static final Pattern STEP_FILE =
      Pattern.compile(
          "(?:model|training/means|training/squares)-step(\\d{1,18})-\\d+-of-\\d+\\.safetensors"
              + "|training/state-step(\\d{1,18})\\.json");

  /** Returns the manifest of a folder, if training wrote the folder. */
  public static Optional<CheckpointManifest> find(Path folder) {
    Path index = folder.resolve(ModelFolder.INDEX);
    JsonObject json = Files.exists(index) ? JsonObject.read(index) : new JsonObject("", Map.of());
    if (!json.has(KEY)) {
      return Optional.empty();
    }
    JsonObject ours = json.object(KEY);
    ours.check(
        ours.integer("format", 1, Integer.MAX_VALUE) == FORMAT,
        "format",
        "this release reads format %d. Use the newer one that wrote it".formatted(FORMAT));
    JsonObject sums = ours.object("crc32c");
    var checksums = new TreeMap<String, Long>();
    sums.fields().keySet().forEach(file -> checksums.put(file, sums.integer(file, 0, 0xffffffffL)));
    List<?> listed = ours.has("absent") ? ours.list("absent") : List.of();
    List<String> absent = ModelFolder.COMPANIONS.stream().filter(listed::contains).toList();
    return Optional.of(
        new CheckpointManifest(folder, ours.integer("step", 0, Long.MAX_VALUE), checksums, absent));
  }

  static String fileOf(AdamW.Part part, long step, int unit, int units) {
    String stem =
        switch (part) {
          case WEIGHT -> "model";
          case MEAN -> "training/means";
          case SQUARE -> "training/squares";
        };
    return String.format(
        Locale.ROOT, "%s-step%d-%05d-of-%05d.safetensors", stem, step, unit + 1, units);
  }

  /** Returns the step in a checkpoint file's name, or -1 for any other file. */
  static long stepOf(String name) {
    Matcher file = STEP_FILE.matcher(name);
    return file.matches()
        ? Long.parseLong(Objects.requireNonNullElse(file.group(1), file.group(2)))
        : -1;
  }

  static String stateFileOf(long step) {
    return "training/state-step" + step + ".json";
  }

  List<Path> filesOf(AdamW.Part part, int units) {
    return IntStream.range(0, units)
        .mapToObj(i -> folder.resolve(fileOf(part, step, i, units)))
        .toList();
  }

  /** Reads the training state, after verifying its checksum and those of the metadata files. */
  public CheckpointState state() {
    Path file = folder.resolve(stateFileOf(step));
    verify(folder.resolve(ModelFolder.CONFIG));
    verify(file);
    checksums.keySet().stream().filter(ModelFolder::isCompanion).forEach(this::verifyCompanion);
    for (String name : absent) {
      require(
          Files.notExists(folder.resolve(name)),
          "%s was added after the save, but a run goes on with the files that it was trained with."
              + " Move it away, or pass the folder as --model to start a new run.",
          folder.resolve(name));
    }
    return CheckpointState.of(JsonObject.read(file));
  }

  private void verifyCompanion(String name) {
    require(
        Files.exists(folder.resolve(name)),
        "%s is missing, but the checkpoint was trained with it. Restore it from the source model.",
        folder.resolve(name));
    verify(folder.resolve(name));
  }

  boolean lists(Path file) {
    return checksums.containsKey(folder.relativize(file).toString());
  }

  /** Refuses a file of the folder unless it is as it was saved. */
  void verify(Path file) {
    try {
      require(
          Files.readAttributes(file, BasicFileAttributes.class).isRegularFile()
              && Objects.equals(
                  checksums.get(folder.relativize(file).toString()), checksumOf(file)),
          "%s does not match its checksum in %s: one was damaged or edited. Restore it from a copy.",
          file,
          ModelFolder.INDEX);
    } catch (IOException e) {
      throw Refusal.unreadable(file, e);
    }
  }

  static long checksumOf(Path file) throws IOException {
    var sum = new CRC32C();
    ByteBuffer buffer = ByteBuffer.allocate(1 << 18);
    try (var channel = FileChannel.open(file)) {
      while (channel.read(buffer.clear()) >= 0) {
        sum.update(buffer.flip());
      }
    }
    return sum.getValue();
  }

  /** Returns the safetensors index that holds this manifest. */
  byte[] index(List<ParameterGroup> units) {
    var weightMap = new TreeMap<String, String>();
    for (int unit = 0; unit < units.size(); unit++) {
      String file = fileOf(AdamW.Part.WEIGHT, step, unit, units.size());
      units.get(unit).parameters().forEach(parameter -> weightMap.put(parameter.name(), file));
    }
    long bytes = units.stream().mapToLong(ParameterGroup::size).sum() * Float.BYTES;
    Map<String, Object> fields =
        Map.of(
            "format", FORMAT, "step", step, "crc32c", new TreeMap<>(checksums), "absent", absent);
    var ours = new TreeMap<>(fields);
    return JsonObject.format(
        new TreeMap<>(
            Map.of("metadata", Map.of("total_size", bytes), "weight_map", weightMap, KEY, ours)));
  }
}
