package io.github.ulysses4j.transformer.train;

import static io.github.ulysses4j.transformer.Refusal.require;

import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.files.ModelFolder;
import io.github.ulysses4j.transformer.model.Unit;
import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The leader's hold on the folder that checkpoints go to. It keeps other runs out, commits each
 * checkpoint, and deletes what none needs. Whoever claims it closes it.
 */
final class SaveFolder implements AutoCloseable {
  /** Also marks a folder as ours, when its first save was cut short. */
  private static final String LOCK = ".ulysses-lock";

  private static final String PARTIAL = ".ulysses-partial";
  private static final String TRAINING = "training";

  /** What {@code Safetensors.write} calls a file until it is in place. */
  private static final Pattern DRAFT = Pattern.compile("(.*/)?\\.ulysses4j-[-0-9a-f]{36}\\.tmp");

  /** Closing any channel to a file drops the process's lock on it, so none is opened twice. */
  private static final Set<Path> CLAIMED = ConcurrentHashMap.newKeySet();

  private final Path folder;
  private final Path realPath;
  private final FileChannel lock;

  private SaveFolder(Path folder, Path realPath, FileChannel lock) {
    this.folder = folder;
    this.realPath = realPath;
    this.lock = lock;
  }

  /** Takes a folder that is new or empty, or that holds the checkpoint which this run resumes. */
  static SaveFolder claim(Path folder, Optional<Manifest> resumed) {
    try {
      require(
          Files.notExists(folder) || Files.isDirectory(folder),
          "Cannot save to %s: it is not a folder. Name a new one.",
          folder);
      Files.createDirectories(folder);
      requireOurs(folder, resumed);
      SaveFolder claimed = lock(folder);
      try {
        requireOurs(folder, resumed); // another run may have saved and ended meanwhile
        Files.createDirectories(folder.resolve(TRAINING));
        claimed.prune();
        claimed.delete(DRAFT.asMatchPredicate()); // a killed run's: no rank of ours writes yet
        folder.resolve(PARTIAL).toFile().deleteOnExit();
        return claimed;
      } catch (IOException | RuntimeException e) {
        claimed.close();
        throw e;
      }
    } catch (IOException e) {
      throw new Refusal("Cannot save to %s: %s. Name another folder.", folder, Refusal.reasonOf(e));
    }
  }

  private static void requireOurs(Path folder, Optional<Manifest> resumed) throws IOException {
    Optional<Manifest> present = Manifest.find(folder);
    if (present.isPresent()) {
      require(
          present.map(Manifest::checksums).equals(resumed.map(Manifest::checksums)),
          "%s holds step %d of a run, which this one would overwrite."
              + " Pass --resume %s to go on with it, or save to another folder.",
          folder,
          present.get().step(),
          folder);
      return;
    }
    try (Stream<Path> entries = Files.list(folder)) {
      require(
          (Files.exists(folder.resolve(LOCK)) && Files.notExists(folder.resolve(ModelFolder.INDEX)))
              || entries.allMatch(entry -> entry.endsWith("lost+found")),
          "%s holds other files, which a checkpoint could overwrite. Name a new or empty folder.",
          folder);
    }
  }

  private static SaveFolder lock(Path folder) throws IOException {
    String taken = "Another run is saving to %s. Stop it, or save to another folder.";
    Path realPath = folder.toRealPath();
    require(CLAIMED.add(realPath), taken, folder);
    FileChannel channel;
    try {
      channel =
          FileChannel.open(
              folder.resolve(LOCK), StandardOpenOption.CREATE, StandardOpenOption.WRITE);
    } catch (IOException e) {
      CLAIMED.remove(realPath);
      throw e;
    }
    var claimed = new SaveFolder(folder, realPath, channel);
    try {
      if (channel.tryLock() == null) {
        claimed.close();
        throw new Refusal(taken, folder);
      }
    } catch (IOException _) {
      // Some cluster file systems have no locks.
    }
    return claimed;
  }

  /**
   * Adds the small files to those of the tensors, which are on disk, and makes it the checkpoint.
   */
  void commit(ModelFolder model, SavedState state, Map<String, Long> tensorFiles)
      throws IOException {
    if (Manifest.find(folder).isEmpty()) {
      writeDescription(model);
    }
    String stateFile = Manifest.stateFileOf(state.step());
    write(stateFile, JsonObject.format(state.json()));
    var checksums = new TreeMap<>(tensorFiles);
    for (String file : List.of(stateFile, ModelFolder.CONFIG)) {
      checksums.put(file, Manifest.checksumOf(folder.resolve(file)));
    }
    write(
        ModelFolder.INDEX,
        new Manifest(folder, state.step(), checksums).index(Unit.of(model.config())));
  }

  private void writeDescription(ModelFolder model) throws IOException {
    var contents = new LinkedHashMap<String, byte[]>();
    for (Path file : model.companions()) {
      contents.put(file.getFileName().toString(), Files.readAllBytes(file));
    }
    for (String name : ModelFolder.COMPANIONS) {
      byte[] bytes = contents.get(name);
      if (bytes != null) {
        write(name, bytes);
      } else {
        Files.deleteIfExists(folder.resolve(name)); // another model's, from a save cut short
      }
    }
    Map<String, @Nullable Object> config = new LinkedHashMap<>(model.config().json());
    config.put(config.containsKey("torch_dtype") ? "torch_dtype" : "dtype", "float32");
    config.computeIfPresent("dtype", (_, _) -> "float32");
    write(ModelFolder.CONFIG, JsonObject.format(config));
  }

  /** The file appears whole and on disk, or not at all. */
  private void write(String name, byte[] bytes) throws IOException {
    Path partial = folder.resolve(PARTIAL);
    Path target = folder.resolve(name);
    Files.write(partial, bytes);
    force(partial);
    Files.move(partial, target, StandardCopyOption.ATOMIC_MOVE);
    try {
      force(target.resolveSibling("."));
    } catch (IOException _) {
      // Not every system can flush a folder.
    }
  }

  private static void force(Path path) throws IOException {
    try (var channel = FileChannel.open(path)) {
      channel.force(true);
    }
  }

  /** Deletes the files of every step but the committed one. */
  void prune() throws IOException {
    Set<String> needed = Manifest.find(folder).map(it -> it.checksums().keySet()).orElse(Set.of());
    Files.deleteIfExists(folder.resolve(PARTIAL));
    delete(name -> Manifest.STEP_FILE.matcher(name).matches() && !needed.contains(name));
  }

  private void delete(Predicate<String> isSpare) throws IOException {
    for (Path place : List.of(folder, folder.resolve(TRAINING))) {
      try (Stream<Path> files = Files.list(place)) {
        for (Path file : files.toList()) {
          if (isSpare.test(folder.relativize(file).toString())) {
            Files.deleteIfExists(file);
          }
        }
      }
    }
  }

  @Override
  public void close() {
    try {
      lock.close();
    } catch (IOException _) {
      // Nothing was written to it.
    }
    CLAIMED.remove(realPath);
  }
}
