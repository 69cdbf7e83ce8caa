package io.github.ulysses4j.transformer.checkpoint;

import static io.github.ulysses4j.transformer.Refusal.require;
import static java.nio.file.LinkOption.NOFOLLOW_LINKS;

import io.github.ulysses4j.memory.AtomicFiles;
import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.files.ModelFolder;
import io.github.ulysses4j.transformer.model.ParameterGroup;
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
 * Commits checkpoints to a folder, on rank 0, and locks other runs out of it. A save is {@link
 * #beginSave}, the ranks' writes of their tensors, {@link #commit} and {@link #endSave}. The commit
 * is one atomic rename of the index. Only a replaced checkpoint, or the files of a save that never
 * committed, are ever deleted. Whoever claims a folder closes it.
 */
final class CheckpointCommitter implements AutoCloseable {
  private static final String TRAINING = "training";

  /** Every reader prefers this file to an index, so it would hide the checkpoint. */
  private static final String SINGLE_FILE = "model.safetensors";

  /** The names of the temporary files of {@link AtomicFiles} and {@code Safetensors.write}. */
  private static final Predicate<String> IS_TEMPORARY =
      Pattern.compile("(.*/)?\\.ulysses4j-[-0-9a-f]{36}\\.tmp").asMatchPredicate();

  private final Path folder;
  private final FolderLock lock;
  private final MetadataFiles metadata;

  /** The checkpoint that this run resumed or last saved: the only one that it may replace. */
  private Optional<CheckpointManifest> ownCheckpoint;

  private CheckpointCommitter(
      Path folder,
      FolderLock lock,
      MetadataFiles metadata,
      Optional<CheckpointManifest> ownCheckpoint) {
    this.folder = folder;
    this.lock = lock;
    this.metadata = metadata;
    this.ownCheckpoint = ownCheckpoint;
  }

  /** Takes a folder that is new or empty, or that holds the checkpoint which this run resumes. */
  static CheckpointCommitter claim(
      Path folder, Optional<CheckpointManifest> resumed, MetadataFiles metadata) {
    try {
      require(
          Files.notExists(folder) || Files.isDirectory(folder),
          "Cannot save to %s: it is not a folder. Name a new one.",
          folder);
      Files.createDirectories(folder);
      if (Files.notExists(folder.resolve(FolderLock.FILE))) {
        requireOurs(folder, resumed, metadata, -1); // so that a refusal leaves no lock file
      }
      var claimed = new CheckpointCommitter(folder, FolderLock.take(folder), metadata, resumed);
      try {
        requireOurs(folder, resumed, metadata, claimed.obsoleteStep());
        Files.createDirectories(folder.resolve(TRAINING));
        claimed.endSave();
        claimed.delete(IS_TEMPORARY); // left by a killed run, since no rank of this run writes yet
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
      Path folder, Optional<CheckpointManifest> resumed, MetadataFiles metadata, long obsoleteStep)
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
          CheckpointManifest.stepOf(name) < 0 || CheckpointManifest.stepOf(name) == obsoleteStep,
          "%s holds files of a checkpoint, such as %s, but not its %s."
              + " Restore that file, or name a new or empty folder.",
          folder,
          name,
          ModelFolder.INDEX);
    }
    for (String name : names) {
      require(
          List.of(FolderLock.FILE, "lost+found").contains(name)
              || IS_TEMPORARY.test(name)
              || CheckpointManifest.stepOf(name) >= 0
              || metadata.isIn(folder, name),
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

  /** Renames any files that have this step's names, and records the save in the lock file. */
  void beginSave(long step) throws IOException {
    Optional<CheckpointManifest> present = CheckpointManifest.find(folder);
    if (present.isPresent() && !isSame(present, ownCheckpoint)) {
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

  /** Writes the state and the metadata beside the tensors, and commits by replacing the index. */
  void commit(List<ParameterGroup> units, CheckpointState state, Map<String, Long> tensorFiles)
      throws IOException {
    var checksums = new TreeMap<>(tensorFiles);
    String stateFile = CheckpointManifest.stateFileOf(state.step());
    write(stateFile, JsonObject.format(state.json()));
    checksums.put(stateFile, CheckpointManifest.checksumOf(folder.resolve(stateFile)));
    for (var file : metadata.files().entrySet()) {
      if (!metadata.isIn(folder, file.getKey())) {
        setAside(file.getKey());
        write(file.getKey(), file.getValue());
      }
      checksums.put(file.getKey(), CheckpointManifest.checksumOf(folder.resolve(file.getKey())));
    }
    for (String name : metadata.absent()) {
      setAside(name);
    }
    setAside(SINGLE_FILE);
    if (!isSame(CheckpointManifest.find(folder), ownCheckpoint) || ownCheckpoint.isEmpty()) {
      setAside(ModelFolder.INDEX);
    }
    var manifest = new CheckpointManifest(folder, state.step(), checksums, metadata.absent());
    write(ModelFolder.INDEX, manifest.index(units));
    ownCheckpoint = Optional.of(manifest);
  }

  /** Deletes the replaced checkpoint, or the last save's own files if it did not commit. */
  void endSave() throws IOException {
    long obsolete = obsoleteStep();
    delete(name -> obsolete >= 0 && CheckpointManifest.stepOf(name) == obsolete);
    lock.end();
  }

  private long obsoleteStep() throws IOException {
    long committed = CheckpointManifest.find(folder).map(CheckpointManifest::step).orElse(-1L);
    return lock.unfinished().map(save -> save.obsolete(committed)).orElse(-1L);
  }

  /** Renames a file that is in the way to NAME.keptN, because refusing now would lose the run. */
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

  private void delete(Predicate<String> isObsolete) throws IOException {
    for (String name : namesIn(folder)) {
      if (isObsolete.test(name) && !Files.isDirectory(folder.resolve(name))) {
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

  private static List<String> list(Path folder, String prefix) throws IOException {
    try (Stream<Path> entries = Files.list(folder)) {
      return entries.map(entry -> prefix + entry.getFileName()).sorted().toList();
    }
  }

  @Override
  public void close() {
    lock.close();
  }
}
