package io.github.ulysses4j.transformer.data;

import static io.github.ulysses4j.transformer.Refusal.require;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.transformer.Refusal;
import java.io.IOException;
import java.io.InputStream;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.HexFormat;
import java.util.Map;
import java.util.Objects;
import java.util.function.BooleanSupplier;
import java.util.regex.Pattern;

/** A file of training data, mapped or in memory, that is read a {@link TokenChunk} at a time. */
abstract sealed class DataFile permits TextFile, JsonLinesFile, GeneratedTaskFile {
  private static final String BYTE_ORDER_MARK = "efbbbf";
  private static final Pattern JSON_NAME = Pattern.compile("(?i).*\\.(jsonl?|ndjson)");
  private static final Pattern JSON_START = Pattern.compile("\\s*\\{\\s*\"[^\"\\n]*\"\\s*:");

  private static final int RESIDENT_BYTES = 1 << 20;

  /** What a file that starts with these bytes is, and what to do about it. */
  private static final Map<String, String> FOREIGN =
      Map.of(
          "fffe", "UTF-16. Save it as UTF-8",
          "feff", "UTF-16. Save it as UTF-8",
          "1f8b", "compressed with gzip. Unpack it",
          "28b52ffd", "compressed with zstd. Unpack it",
          "504b0304", "a zip archive. Unpack it",
          "5041523115", "Parquet. Export it as JSON Lines",
          "ffffffff", "Arrow. Export it as JSON Lines");

  final String name;
  private final MemorySegment bytes;
  private BooleanSupplier isWhole = () -> true;

  DataFile(String name, MemorySegment bytes) {
    this.name = name;
    this.bytes = bytes;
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
        file.isWhole = () -> !hasShrunk(path, opened);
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

  /** Refuses a file that has been cut since it was mapped, where a read would fault. */
  final DataFile requireWhole() {
    require(isWhole.getAsBoolean(), "%s has shrunk while the run read it. Restore it.", name);
    return this;
  }

  static DataFile of(String name, MemorySegment all) {
    requireUtf8Start(name, all);
    MemorySegment bytes = magicOf(all).startsWith(BYTE_ORDER_MARK) ? all.asSlice(3) : all;
    boolean json =
        JSON_NAME.matcher(name).matches()
            || (!name.endsWith(".txt")
                && JSON_START.matcher(new String(head(bytes, 256), UTF_8)).lookingAt());
    return json ? new JsonLinesFile(name, bytes) : new TextFile(name, bytes);
  }

  /** Refuses a file whose first bytes are those of another format. */
  static void requireUtf8Start(String name, MemorySegment all) {
    String magic = magicOf(all);
    FOREIGN.forEach((start, what) -> require(!magic.startsWith(start), "%s is %s.", name, what));
  }

  private static String magicOf(MemorySegment all) {
    return HexFormat.of().formatHex(head(all, 8));
  }

  private static byte[] head(MemorySegment bytes, int count) {
    return bytes.asSlice(0, Math.min(count, bytes.byteSize())).toArray(JAVA_BYTE);
  }

  /** Reads the piece that starts at a place. */
  abstract TokenChunk read(DataPosition at, PackingOptions format);

  /** Takes the byte offset and the line number at which a document starts. */
  interface Starts {
    void accept(long offset, long line);
  }

  abstract void listDocuments(Starts starts);

  /** Refuses what is wrong in about this many of the first bytes, without tokenizing them. */
  abstract DataSummary check(long bytes, PackingOptions format);

  final long size() {
    return bytes.byteSize();
  }

  /** Returns a byte, or 0 past the end. */
  final byte at(long offset) {
    return offset < size() ? bytes.get(JAVA_BYTE, offset) : 0;
  }

  final byte[] range(long from, long to) {
    return bytes.asSlice(from, to - from).toArray(JAVA_BYTE);
  }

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
        passed(from, next, next + count);
        next += count;
        return count == 0 && length > 0 ? -1 : count;
      }
    };
  }

  /** Gives back each full MiB of pages behind a scan that began at {@code start} and has moved. */
  final void passed(long start, long before, long now) {
    long done = (now - start) / RESIDENT_BYTES;
    if (done > (before - start) / RESIDENT_BYTES && bytes.isMapped()) {
      bytes.asSlice(start + (done - 1) * RESIDENT_BYTES, RESIDENT_BYTES).unload();
    }
  }

  /** Returns whether this byte is the last of a line end: LF, CRLF or CR. */
  final boolean endsLine(long offset) {
    byte value = at(offset);
    return value == '\n' || (value == '\r' && at(offset + 1) != '\n');
  }

  final String where(long line) {
    return "line " + line + " of " + name;
  }
}
