package io.github.ulysses4j.memory.io;

import static java.nio.file.StandardOpenOption.CREATE_NEW;
import static java.nio.file.StandardOpenOption.WRITE;

import java.io.IOException;
import java.lang.System.Logger.Level;
import java.nio.channels.Channels;
import java.nio.channels.ClosedByInterruptException;
import java.nio.channels.FileChannel;
import java.nio.channels.WritableByteChannel;
import java.nio.file.FileSystemException;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.attribute.BasicFileAttributes;
import java.nio.file.attribute.PosixFileAttributeView;
import java.nio.file.attribute.PosixFileAttributes;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.UUID;
import org.jspecify.annotations.Nullable;

/**
 * Replaces files atomically: the contents go to a temporary file beside the target, are forced to
 * disk, and are then renamed over the target. Whoever has the old file open or mapped keeps the old
 * contents. Where the system allows, the temporary file is an {@link UnnamedFile} until it is
 * whole.
 *
 * <p>An instance is one file's replacement, shared by the writing thread and a shutdown hook.
 */
public final class FileReplacement {
  /** Linux's limit. */
  private static final int MAX_LINKS = 40;

  private final Path path;
  private final Path target;
  private final Path temporary;
  private final Mode mode;
  private final boolean hasHook;
  private @Nullable UnnamedFile unnamed;
  private boolean discarded;

  /** Writes a file's bytes, and leaves the channel open. */
  public interface Contents {
    void writeTo(WritableByteChannel channel) throws IOException;

    /** Returns contents that are these bytes. */
    static Contents of(byte[] bytes) {
      return channel -> Channels.newOutputStream(channel).write(bytes);
    }
  }

  /** What becomes of a symbolic link at the path, and which permissions the new file gets. */
  public enum Mode {
    /** Replaces the file that a link leads to. An existing file keeps its permissions. */
    FOLLOW_LINKS,
    /** Replaces a link itself. An existing regular file keeps its permissions. */
    REPLACE_LINKS,
    /** Replaces a link itself. Only the owner may read the file, which needs POSIX permissions. */
    OWNER_ONLY
  }

  private FileReplacement(Path path, Mode mode, boolean hasHook) throws IOException {
    this.path = path;
    this.mode = mode;
    this.hasHook = hasHook;
    checkReplaceable(path, mode);
    target = mode == Mode.FOLLOW_LINKS ? followLinks(path) : path.toAbsolutePath();
    // The name does not include the target's, which may already be as long as a name can be.
    // The sample trainer deletes files of this form, which a killed process can leave.
    temporary = target.resolveSibling(".ulysses4j-" + UUID.randomUUID() + ".tmp");
  }

  /** Creates or replaces the regular file that the path leads to. A failure changes nothing. */
  public static void replace(Path path, Contents contents) throws IOException {
    replace(Map.of(path, contents), Mode.FOLLOW_LINKS);
  }

  /** Replaces files in the map's order, and none of them until all are whole on disk. */
  public static void replace(Map<Path, Contents> files, Mode mode) throws IOException {
    // The hook locks this list, so it runs either before all the renames or after them.
    var all = Collections.synchronizedList(new ArrayList<FileReplacement>());
    var hook = new Thread(() -> all.forEach(FileReplacement::discard), "ulysses4j-discard");
    Path current = Path.of(""); // the file that a failure is about
    try {
      synchronized (all) {
        boolean hasHook = unlessShuttingDown(() -> Runtime.getRuntime().addShutdownHook(hook));
        for (Path path : files.keySet()) {
          current = path;
          all.add(new FileReplacement(path, mode, hasHook));
        }
      }
      for (FileReplacement file : all) {
        current = file.path;
        file.write(Objects.requireNonNull(files.get(current)));
      }
      synchronized (all) {
        for (FileReplacement file : all) {
          current = file.path;
          file.prepareRename();
        }
        for (FileReplacement file : all) {
          current = file.path;
          Files.move(file.temporary, file.target, StandardCopyOption.ATOMIC_MOVE);
        }
      }
    } catch (ClosedByInterruptException e) {
      throw e;
    } catch (Refusal e) {
      throw new IOException(FileMessages.cannotWrite(current, FileMessages.reasonOf(e)));
    } catch (IOException e) {
      String problem =
          FileMessages.reasonOf(e) + ". Check that its folder exists, is writable and has room.";
      throw new IOException(FileMessages.cannotWrite(current, problem), e);
    } finally {
      all.forEach(FileReplacement::cleanUp);
      var _ = unlessShuttingDown(() -> Runtime.getRuntime().removeShutdownHook(hook));
    }
    all.forEach(FileReplacement::forceFolder);
  }

  private static void checkReplaceable(Path path, Mode mode) throws IOException {
    if (mode != Mode.FOLLOW_LINKS && Files.isSymbolicLink(path)) {
      return;
    }
    BasicFileAttributes attributes;
    try {
      attributes = Files.readAttributes(path, BasicFileAttributes.class);
    } catch (NoSuchFileException e) {
      return;
    }
    if (attributes.isDirectory()) {
      throw new Refusal("it is a directory. Name a file inside it.");
    }
    if (!attributes.isRegularFile()) {
      throw new Refusal("it is a pipe, a socket or a device. Name a regular file.");
    }
  }

  /** Unlike {@link Path#toRealPath}, this follows a link to a file that does not exist yet. */
  private static Path followLinks(Path path) throws IOException {
    Path target = path.toAbsolutePath();
    for (int links = 0; Files.isSymbolicLink(target); links++) {
      if (links == MAX_LINKS) {
        throw new Refusal("its symbolic links form a loop. Name the file itself.");
      }
      target = target.resolveSibling(Files.readSymbolicLink(target));
    }
    return target;
  }

  private void write(Contents contents) throws IOException {
    PosixFileAttributes old =
        mode == Mode.OWNER_ONLY || Files.isSymbolicLink(target) ? null : oldAttributes();
    // The replacement of an existing file stays private until it has that file's permissions.
    boolean ownerOnly = mode == Mode.OWNER_ONLY || old != null;
    unnamed = UnnamedFile.in(folder(), ownerOnly).orElse(null);
    Path draft = unnamed == null ? temporary : unnamed.path();
    try (var channel = unnamed == null ? create(ownerOnly) : FileChannel.open(draft, WRITE)) {
      contents.writeTo(channel);
      if (old != null) {
        copyAccess(old, draft);
      }
      channel.force(true);
    }
  }

  private void cleanUp() {
    if (unnamed != null) {
      unnamed.close();
    }
    discard();
  }

  /** Returns false if the JVM's shutdown has gone too far for the change. */
  private static boolean unlessShuttingDown(Runnable changeHooks) {
    try {
      changeHooks.run();
      return true;
    } catch (IllegalStateException _) {
      return false;
    }
  }

  private @Nullable PosixFileAttributes oldAttributes() throws IOException {
    try {
      return Files.readAttributes(target, PosixFileAttributes.class);
    } catch (NoSuchFileException | UnsupportedOperationException e) {
      return null;
    }
  }

  private synchronized FileChannel create(boolean ownerOnly) throws IOException {
    ensureDeletionAtExit();
    if (!ownerOnly) {
      return FileChannel.open(temporary, CREATE_NEW, WRITE);
    }
    return FileChannel.open(
        temporary,
        Set.of(CREATE_NEW, WRITE),
        PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rw-------")));
  }

  private static void copyAccess(PosixFileAttributes old, Path to) throws IOException {
    var view = Files.getFileAttributeView(to, PosixFileAttributeView.class);
    // Some file systems give every file one mode, and refuse any attempt to set it.
    if (!view.readAttributes().permissions().equals(old.permissions())) {
      view.setPermissions(old.permissions());
    }
    try {
      view.setGroup(old.group());
      view.setOwner(old.owner());
    } catch (FileSystemException _) {
      // Only a privileged process may change a file's owner.
    }
  }

  private synchronized void prepareRename() throws IOException {
    checkReplaceable(target, mode); // again, since a large file takes minutes
    ensureDeletionAtExit();
    if (unnamed != null) {
      unnamed.linkAs(temporary); // linking cannot replace a file, so a rename follows
    }
  }

  /**
   * Refuses to go on if nothing would delete the temporary file at exit. A write that begins during
   * shutdown has no hook, but may come from the caller's own. It relies on {@code deleteOnExit},
   * which works until all hooks have ended.
   */
  private void ensureDeletionAtExit() throws Refusal {
    if (!hasHook && temporary.getFileSystem().equals(FileSystems.getDefault())) {
      discarded = !unlessShuttingDown(temporary.toFile()::deleteOnExit);
    }
    if (discarded) {
      throw new Refusal("the JVM is shutting down. Let the write finish before exiting.");
    }
  }

  private synchronized void discard() {
    discarded = true;
    try {
      Files.deleteIfExists(temporary);
    } catch (IOException e) {
      if (Files.exists(temporary)) {
        log(Level.WARNING, "Could not remove " + temporary + ". It is safe to delete.", e);
      }
    }
  }

  /** Makes the rename durable where the system can. The file is in place, so it never throws. */
  private void forceFolder() {
    try {
      force(folder());
    } catch (IOException e) {
      log(Level.DEBUG, "Could not force the folder of " + target + " to disk.", e);
    }
  }

  static void force(Path path) throws IOException {
    try (FileChannel channel = FileChannel.open(path)) {
      channel.force(true);
    }
  }

  private Path folder() {
    return target.resolveSibling(".");
  }

  private static void log(Level level, String message, IOException cause) {
    System.getLogger(FileReplacement.class.getName()).log(level, message, cause);
  }

  /** A failure whose message already tells the user what to do. */
  private static final class Refusal extends IOException {
    private static final long serialVersionUID = 1L;

    Refusal(String explanation) {
      super(explanation);
    }
  }
}
