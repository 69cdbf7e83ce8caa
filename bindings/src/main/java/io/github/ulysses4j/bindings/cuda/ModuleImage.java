package io.github.ulysses4j.bindings.cuda;

import io.github.ulysses4j.bindings.internal.Require;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/**
 * Checks that a fatbin or cubin is complete. The driver takes an image with no length, so it would
 * read past the end of a truncated one.
 */
final class ModuleImage {
  private static final int FATBIN_MAGIC = 0xBA55ED50;
  private static final int FATBIN_HEADER_BYTES = 16;
  private static final int ELF_MAGIC = 0x464C457F;
  private static final int ELF_HEADER_BYTES = 64;

  private ModuleImage() {}

  /** Copies an image to native memory, with the NUL that PTX text must end in. */
  static MemorySegment copy(byte[] image, Arena arena) {
    Require.atLeast(Integer.BYTES, image.length, "The module image's length");
    long declared = declaredLength(ByteBuffer.wrap(image).order(ByteOrder.LITTLE_ENDIAN));
    if (Long.compareUnsigned(declared, image.length) > 0) {
      throw new IllegalArgumentException(
          "The module image has %s bytes, but its header calls for %s. It was cut short: build or copy it again."
              .formatted(image.length, Long.toUnsignedString(declared)));
    }
    return arena.allocate(image.length + 1L, 16).copyFrom(MemorySegment.ofArray(image));
  }

  private static long declaredLength(ByteBuffer image) {
    return switch (image.getInt(0)) {
      case FATBIN_MAGIC ->
          image.limit() < FATBIN_HEADER_BYTES
              ? FATBIN_HEADER_BYTES
              : end(image.getLong(8), image.getChar(6));
      case ELF_MAGIC -> image.limit() < ELF_HEADER_BYTES ? ELF_HEADER_BYTES : elfLength(image);
      default -> 0;
    };
  }

  /** A cubin ends with its tables of program and section headers. */
  private static long elfLength(ByteBuffer elf) {
    long programs = end(elf.getLong(0x20), (long) elf.getChar(0x36) * elf.getChar(0x38));
    long sections = end(elf.getLong(0x28), (long) elf.getChar(0x3A) * elf.getChar(0x3C));
    return Long.compareUnsigned(programs, sections) > 0 ? programs : sections;
  }

  /** Adds a length to an unsigned offset, unless the offset is so large that the sum could wrap. */
  private static long end(long unsigned, long more) {
    return unsigned < 0 ? unsigned : unsigned + more;
  }
}
