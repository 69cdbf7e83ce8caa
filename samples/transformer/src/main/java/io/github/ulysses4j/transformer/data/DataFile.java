package io.github.ulysses4j.transformer.data;

import static io.github.ulysses4j.transformer.Refusal.require;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.Utf8File;
import io.github.ulysses4j.transformer.tokenizer.ChunkedText;
import java.io.IOException;
import java.io.InputStream;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.Objects;
import java.util.function.BooleanSupplier;
import java.util.regex.Pattern;

/** A file of training data, mapped or in memory, read one {@link TokenChunk} at a time. */
abstract sealed class DataFile extends ChunkedText
    permits TextFile, JsonLinesFile, GeneratedTaskFile {

  private static final Pattern JSON_NAME = Pattern.compile("(?i).*\\.(jsonl?|ndjson)");
  private static final Pattern JSON_START = Pattern.compile("\\s*\\{\\s*\"[^\"\\n]*\"\\s*:");

  private static final int RESIDENT_BYTES = 1 << 20;

  final String name;

  private BooleanSupplier isIntact = () -> true;

  DataFile(String name, MemorySegment bytes) {
    super(bytes);
    this.name = name;
  }

  /** Maps a file for as long as the arena is open. */
  static DataFile open(Path path, Arena arena) {
    try {
      BasicFileAttributes opened = Files.readAttributes(path, BasicFileAttributes.class);
      require(
          opened.isRegularFile(),
          "%s is a folder or a pipe, but data is read again when it runs out. Name regular files.",
          path);
      try (var channel = FileChannel.open(path)) {
        DataFile file =
            of(
                path.toString(),
                channel.map(FileChannel.MapMode.READ_ONLY, 0, opened.size(), arena));
        file.isIntact = () -> !hasShrunk(path, opened);
        return file;
      }
    } catch (IOException e) {
      throw Refusal.unreadable(path, e);
    }
  }

  /** A file that was deleted or replaced stays mapped as it was. */
  private static boolean hasShrunk(Path path, BasicFileAttributes opened) {
    try {
      BasicFileAttributes now = Files.readAttributes(path, BasicFileAttributes.class);
      return Objects.equals(now.fileKey(), opened.fileKey()) && now.size() < opened.size();
    } catch (IOException _) {
      return false;
    }
  }

  /** Refuses a file that was truncated after it was mapped, since a read would fault. */
  final DataFile requireNotTruncated() {
    require(isIntact.getAsBoolean(), "%s has shrunk while the run read it. Restore it.", name);
    return this;
  }

  static DataFile of(String name, MemorySegment all) {
    Utf8File.requireUtf8Start(name, head(all, 8));
    MemorySegment bytes = new String(head(all, 3), UTF_8).equals("\ufeff") ? all.asSlice(3) : all;
    boolean json =
        JSON_NAME.matcher(name).matches()
            || (!name.endsWith(".txt")
                && JSON_START.matcher(new String(head(bytes, 256), UTF_8)).lookingAt());
    return json ? new JsonLinesFile(name, bytes) : new TextFile(name, bytes, false);
  }

  private static byte[] head(MemorySegment bytes, int count) {
    return bytes.asSlice(0, Math.min(count, bytes.byteSize())).toArray(JAVA_BYTE);
  }

  /** Tokenizes the chunk that starts at a position. */
  abstract TokenChunk read(DataPosition at, PackingOptions packing);

  /** Takes the byte offset and the line number at which a document starts. */
  interface DocumentStarts {
    void accept(long offset, long line);
  }

  abstract void listDocuments(DocumentStarts starts);

  /** Checks about the first {@code bytes} bytes for errors, without tokenizing them. */
  abstract DataSummary check(long bytes, PackingOptions packing);

  /** Returns a range as a stream, which needs no closing. */
  final InputStream stream(long from, long to) {
    return new InputStream() {
      private long next = from;

      @Override
      public int read() {
        return next < to ? Byte.toUnsignedInt(at(next++)) : -1;
      }

      @Override
      public int read(byte[] into, int offset, int length) {
        int count = (int) Math.min(length, to - next);
        MemorySegment.copy(bytes, JAVA_BYTE, next, into, offset, count);
        unloadBehind(from, next, next + count);
        next += count;
        return count == 0 && length > 0 ? -1 : count;
      }
    };
  }

  /** Drops each full MiB of mapped pages behind a scan, so that scanning takes little memory. */
  final void unloadBehind(long start, long before, long now) {
    long done = (now - start) / RESIDENT_BYTES;
    if (done > (before - start) / RESIDENT_BYTES && bytes.isMapped()) {
      bytes.asSlice(start + (done - 1) * RESIDENT_BYTES, RESIDENT_BYTES).unload();
    }
  }

  final String where(long line) {
    return "line " + line + " of " + name;
  }
}
