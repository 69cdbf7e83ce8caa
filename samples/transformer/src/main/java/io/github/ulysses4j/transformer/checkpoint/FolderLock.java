package io.github.ulysses4j.transformer.checkpoint;

import static io.github.ulysses4j.transformer.Refusal.require;
import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.nio.file.LinkOption.NOFOLLOW_LINKS;
import static java.nio.file.StandardOpenOption.CREATE;
import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;

import io.github.ulysses4j.transformer.Refusal;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.Channels;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Keeps other runs from saving to a folder. During a save, the lock file records the old and new
 * steps, so that after a kill the next run knows which files to delete. Whoever takes it closes it.
 */
final class FolderLock implements AutoCloseable {
  static final String FILE = ".ulysses-lock";

  private static final Pattern RECORD =
      Pattern.compile("step (\\d{1,18}) replaces (-1|\\d{1,18})\n");

  /** Closing any channel to a file drops the process's lock, so no lock file is opened twice. */
  private static final Set<Path> HELD = ConcurrentHashMap.newKeySet();

  /**
   * A save that has begun and not ended.
   *
   * @param replaces the step of the checkpoint before it, or -1
   */
  record Save(long step, long replaces) {
    /** Returns the step whose files can be deleted, given the committed step. -1 means none. */
    long obsolete(long committed) {
      if (committed == step) {
        return replaces;
      }
      return committed == replaces ? step : -1;
    }
  }

  private final Path realPath;
  private final FileChannel channel;

  private FolderLock(Path realPath, FileChannel channel) {
    this.realPath = realPath;
    this.channel = channel;
  }

  static FolderLock take(Path folder) throws IOException {
    String taken = "Another run is saving to %s. Stop it, or save to another folder.";
    Path realPath = folder.toRealPath();
    require(HELD.add(realPath), taken, folder);
    FileChannel channel;
    try {
      channel = FileChannel.open(folder.resolve(FILE), CREATE, READ, WRITE, NOFOLLOW_LINKS);
    } catch (IOException e) {
      HELD.remove(realPath);
      throw e;
    }
    var lock = new FolderLock(realPath, channel);
    try {
      if (channel.tryLock() == null) {
        lock.close();
        throw new Refusal(taken, folder);
      }
    } catch (IOException _) {
      // Some cluster file systems have no locks.
    }
    return lock;
  }

  Optional<Save> unfinished() throws IOException {
    byte[] text = Channels.newInputStream(channel.position(0)).readNBytes(64);
    Matcher record = RECORD.matcher(new String(text, US_ASCII));
    return record.matches()
        ? Optional.of(new Save(Long.parseLong(record.group(1)), Long.parseLong(record.group(2))))
        : Optional.empty();
  }

  void begin(Save save) throws IOException {
    ByteBuffer text =
        US_ASCII.encode("step " + save.step() + " replaces " + save.replaces() + "\n");
    channel.truncate(0);
    while (text.hasRemaining()) {
      channel.write(text);
    }
    channel.force(true);
  }

  void end() throws IOException {
    channel.truncate(0).force(true);
  }

  @Override
  public void close() {
    try {
      channel.close();
    } catch (IOException _) {
      // All that was written has been forced to disk.
    }
    HELD.remove(realPath);
  }
}
