package io.github.ulysses4j.transformer.files;

import static io.github.ulysses4j.transformer.Refusal.require;
import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;

/** Finds the entries of a mapped zip file. The JDK's reader does not give their offsets. */
final class ZipIndex {
  private static final long FIRST_ENTRY = 0x04034b50;
  private static final long END = 0x06054b50;
  private static final long ZIP64_LOCATOR = 0x07064b50;
  private static final long IN_ZIP64_FIELD = 0xffffffffL;
  private static final int END_BYTES = 22;
  private static final int LONGEST_COMMENT = 0xffff;

  private ZipIndex() {}

  static boolean isZip(MemorySegment file) {
    return file.byteSize() >= 4 && number(file, 0, 4) == FIRST_ENTRY;
  }

  /**
   * Returns the entries' bytes, by their paths within the archive's one folder.
   *
   * @throws IndexOutOfBoundsException if the archive points outside itself
   */
  static Map<String, MemorySegment> entries(Path path, MemorySegment file) {
    long end = file.byteSize() - END_BYTES;
    long earliest = Math.max(0, end - LONGEST_COMMENT);
    while (end >= earliest && number(file, end, 4) != END) {
      end--;
    }
    require(end >= earliest, "%s is cut short: its zip index is missing. Download it again.", path);
    boolean isZip64 = number(file, end - 20, 4) == ZIP64_LOCATOR;
    long end64 = number(file, end - 12, 8);
    long count = isZip64 ? number(file, end64 + 32, 8) : number(file, end + 10, 2);
    long at = isZip64 ? number(file, end64 + 48, 8) : number(file, end + 16, 4);

    var entries = new HashMap<String, MemorySegment>();
    for (long i = 0; i < count; i++) {
      require(
          number(file, at + 10, 2) == 0,
          "%s is compressed, which torch.save never does. Use the file that it wrote.",
          path);
      MemorySegment name = file.asSlice(at + 46, number(file, at + 28, 2));
      MemorySegment extra = file.asSlice(at + 46 + name.byteSize(), number(file, at + 30, 2));
      // The size, the compressed size, and where the entry's own header is.
      long[] fields = {
        number(file, at + 24, 4), number(file, at + 20, 4), number(file, at + 42, 4)
      };
      for (int field = 0, wide = 0; field < fields.length; field++) {
        if (fields[field] == IN_ZIP64_FIELD) {
          fields[field] = number(zip64Field(extra), 8L * wide++, 8);
        }
      }
      long header = fields[2];
      long start = header + 30 + number(file, header + 26, 2) + number(file, header + 28, 2);
      String text = new String(name.toArray(ValueLayout.JAVA_BYTE), UTF_8);
      entries.put(text.substring(text.indexOf('/') + 1), file.asSlice(start, fields[0]));
      at += 46 + name.byteSize() + extra.byteSize() + number(file, at + 32, 2);
    }
    return entries;
  }

  private static MemorySegment zip64Field(MemorySegment extra) {
    long at = 0;
    while (number(extra, at, 2) != 1) {
      at += 4 + number(extra, at + 2, 2);
    }
    return extra.asSlice(at + 4);
  }

  /** Reads an unsigned little-endian number of 2, 4 or 8 bytes. */
  private static long number(MemorySegment file, long at, int bytes) {
    var buffer = file.asSlice(at, bytes).asByteBuffer().order(LITTLE_ENDIAN);
    return switch (bytes) {
      case 2 -> buffer.getChar();
      case 4 -> Integer.toUnsignedLong(buffer.getInt());
      default -> buffer.getLong();
    };
  }
}
