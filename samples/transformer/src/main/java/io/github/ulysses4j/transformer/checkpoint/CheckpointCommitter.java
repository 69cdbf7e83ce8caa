package io.github.ulysses4j.transformer.checkpoint;

import static io.github.ulysses4j.transformer.Refusal.require;
import static java.nio.file.LinkOption.NOFOLLOW_LINKS;

import io.github.ulysses4j.memory.AtomicFiles;
import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.files.ModelFolder;
import io.github.ulysses4j.transformer.model.ParameterGroup;
import io.github.ulysses4j.transformer.train.CheckpointManifest;
import io.github.ulysses4j.transformer.train.CheckpointState;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.TreeMap;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * The leader's hold on the folder that checkpoints go to. It keeps other runs out, and commits each
 * checkpoint. It deletes only the checkpoint that a save replaced, or what a save that did not
 * commit wrote. Whoever claims it closes it.
 */
final class CheckpointCommitter implements AutoCloseable {
  private static final String TRAINING = "training";

  /** Every reader takes this file before an index. */
  private static final String SINGLE_FILE = "model.safetensors";

  /** What {@link AtomicFiles} and {@code Safetensors.write} call a file until it is in place. */
  private static final Predicate<String> IS_DRAFT =
      Pattern.compile("(.*/)?\\.ulysses4j-[-0-9a-f]{36}\\.tmp").asMatchPredicate();

  private final Path folder;
  private final FolderLock lock;
  private final MetadataFiles description;

  /** The checkpoint that this run resumed or last saved, which alone it may replace. */
  private Optional<CheckpointManifest> own;

  private CheckpointCommitter(
      Path folder, FolderLock lock, MetadataFiles description, Optional<CheckpointManifest> own) {
    this.folder = folder;
    this.lock = lock;
    this.description = description;
    this.own = own;
  }

  /** Takes a folder that is new or empty, or that holds the checkpoint which this run resumes. */
  static CheckpointCommitter claim(
      Path folder, Optional<CheckpointManifest> resumed, MetadataFiles description) {
    try {
      require(
          Files.notExists(folder) || Files.isDirectory(folder),
          "Cannot save to %s: it is not a folder. Name a new one.",
          folder);
      Files.createDirectories(folder);
      if (Files.notExists(folder.resolve(FolderLock.FILE))) {
        requireOurs(folder, resumed, description, -1); // so that a refusal leaves no lock file
      }
      var claimed = new CheckpointCommitter(folder, FolderLock.take(folder), description, resumed);
      try {
        requireOurs(folder, resumed, description, claimed.spareStep());
        Files.createDirectories(folder.resolve(TRAINING));
        claimed.endSave();
        claimed.delete(IS_DRAFT); // a killed run's: no rank of ours writes yet
        return claimed;
      } catch (IOException | RuntimeException e) {
        claimed.close();
        throw e;
      }
    } catch (IOException e) {
      throw new Refusal("Cannot save to %s: %s. Name another folder.", folder, Refusal.reasonOf(e));
    }
  }

  private static void requireOurs(
      Path folder, Optional<CheckpointManifest> resumed, MetadataFiles description, long spareStep)
      throws IOException {
    Optional<CheckpointManifest> present = CheckpointManifest.find(folder);
    if (present.isPresent()) {
      require(
          isSame(present, resumed),
          "%s holds step %d of a run, which this one would overwrite."
              + " Pass --resume %s to go on with it, or save to another folder.",
          folder,
          present.get().step(),
          folder);
      require(
          Files.notExists(folder.resolve(SINGLE_FILE)),
          "%s would be loaded in place of the weights that this run saves."
              + " Move it away, or save to another folder.",
          folder.resolve(SINGLE_FILE));
      return;
    }
    List<String> names = namesIn(folder);
    for (String name : names) {
      require(
          CheckpointManifest.stepOf(name) < 0 || CheckpointManifest.stepOf(name) == spareStep,
          "%s holds files of a checkpoint, such as %s, but not its %s."
              + " Restore that file, or name a new or empty folder.",
          folder,
          name,
          ModelFolder.INDEX);
    }
    for (String name : names) {
      require(
          List.of(FolderLock.FILE, "lost+found").contains(name)
              || IS_DRAFT.test(name)
              || CheckpointManifest.stepOf(name) >= 0
              || description.isIn(folder, name),
          "%s holds other files, such as %s, which a checkpoint could overwrite."
              + " Name a new or empty folder.",
          folder,
          name);
    }
  }

  private static boolean isSame(
      Optional<CheckpointManifest> one, Optional<CheckpointManifest> other) {
    return one.map(CheckpointManifest::checksums).equals(other.map(CheckpointManifest::checksums));
  }

  /** Makes room for a step's files, and records that they are this save's. */
  void beginSave(long step) throws IOException {
    Optional<CheckpointManifest> present = CheckpointManifest.find(folder);
    if (present.isPresent() && !isSame(present, own)) {
      throw new IOException("it now holds step " + present.get().step() + " of another run");
    }
    endSave();
    for (String name : namesIn(folder)) {
      if (CheckpointManifest.stepOf(name) == step) {
        setAside(name);
      }
    }
    lock.begin(new FolderLock.Save(step, present.map(CheckpointManifest::step).orElse(-1L)));
  }

  /**
   * Adds the small files to those of the tensors, which are on disk, and makes it the checkpoint.
   */
  void commit(List<ParameterGroup> units, CheckpointState state, Map<String, Long> tensorFiles)
      throws IOException {
    var checksums = new TreeMap<>(tensorFiles);
    String stateFile = CheckpointManifest.stateFileOf(state.step());
    write(stateFile, JsonObject.format(state.json()));
    checksums.put(stateFile, CheckpointManifest.checksumOf(folder.resolve(stateFile)));
    for (var file : description.files().entrySet()) {
      if (!description.isIn(folder, file.getKey())) {
        setAside(file.getKey());
        write(file.getKey(), file.getValue());
      }
      checksums.put(file.getKey(), CheckpointManifest.checksumOf(folder.resolve(file.getKey())));
    }
    for (String name : description.absent()) {
      setAside(name);
    }
    setAside(SINGLE_FILE);
    if (!isSame(CheckpointManifest.find(folder), own) || own.isEmpty()) {
      setAside(ModelFolder.INDEX);
    }
    var manifest = new CheckpointManifest(folder, state.step(), checksums, description.absent());
    write(ModelFolder.INDEX, manifest.index(units));
    own = Optional.of(manifest);
  }

  /** Deletes the step that the last save replaced, or its own files if it did not commit. */
  void endSave() throws IOException {
    long spare = spareStep();
    delete(name -> spare >= 0 && CheckpointManifest.stepOf(name) == spare);
    lock.end();
  }

  private long spareStep() throws IOException {
    long committed = CheckpointManifest.find(folder).map(CheckpointManifest::step).orElse(-1L);
    return lock.unfinished().map(save -> save.spare(committed)).orElse(-1L);
  }

  /** Renames a file that is in the checkpoint's way. Refusing now would cost the run its work. */
  private void setAside(String name) throws IOException {
    Path file = folder.resolve(name);
    if (Files.exists(file, NOFOLLOW_LINKS) && !Files.isDirectory(file)) {
      int number = 1;
      while (Files.exists(folder.resolve(name + ".kept" + number), NOFOLLOW_LINKS)) {
        number++;
      }
      Files.move(file, folder.resolve(name + ".kept" + number));
    }
  }

  /** A symbolic link is replaced and not followed, since it may lead into another checkpoint. */
  private void write(String name, byte[] bytes) throws IOException {
    Path target = folder.resolve(name);
    Files.createDirectories(Objects.requireNonNull(target.toAbsolutePath().getParent()));
    AtomicFiles.write(Map.of(target, bytes), NOFOLLOW_LINKS);
  }

  private void delete(Predicate<String> isSpare) throws IOException {
    for (String name : namesIn(folder)) {
      if (isSpare.test(name) && !Files.isDirectory(folder.resolve(name))) {
        Files.deleteIfExists(folder.resolve(name));
      }
    }
  }

  /** Returns the entries of a folder, with a checkpoint's subfolders replaced by their entries. */
  private static List<String> namesIn(Path folder) throws IOException {
    var names = new ArrayList<>(list(folder, ""));
    for (String subfolder : List.of(TRAINING, ModelFolder.TEMPLATES)) {
      if (Files.isDirectory(folder.resolve(subfolder))) {
        names.remove(subfolder);
        names.addAll(list(folder.resolve(subfolder), subfolder + "/"));
      }
    }
    return names;
  }

  private static List<String> list(Path place, String prefix) throws IOException {
    try (Stream<Path> entries = Files.list(place)) {
      return entries.map(entry -> prefix + entry.getFileName()).sorted().toList();
    }
  }

  @Override
  public void close() {
    lock.close();
  }
}
