package io.github.ulysses4j.memory.io;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.layout.Geometry;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * What a checked safetensors header says. Immutable.
 *
 * @param entries the tensors by name, in the order of their data
 * @param dataStart where in the file the data begins
 */
public record SafetensorsHeader(
    Map<String, Entry> entries, Map<String, String> metadata, long dataStart) {
  static final String METADATA_KEY = "__metadata__";

  /** The largest header that Hugging Face's safetensors library reads. */
  static final int MAX_BYTES = 100_000_000;

  /** NumPy's limit. */
  static final int MAX_AXES = 64;

  /** One tensor. Its offsets count bytes from the start of the data, and the end is exclusive. */
  public record Entry(String name, String type, Geometry geometry, long start, long end) {
    public long bytes() {
      return end - start;
    }

    /** Returns the {@link DType} whose constant has this type's name, or null if there is none. */
    public @Nullable DType dtype() {
      for (DType dtype : DType.values()) {
        if (dtype.name().equals(type)) {
          return dtype;
        }
      }
      return null;
    }

    /** Returns the width of an element in bits, or 0 if the type is unknown. */
    int elementBits() {
      DType dtype = dtype();
      return switch (type) {
        case "F4" -> 4;
        case "F6_E2M3", "F6_E3M2" -> 6;
        case "I8", "F8_E4M3", "F8_E5M2", "F8_E8M0", "F8_E4M3FNUZ", "F8_E5M2FNUZ" -> 8;
        case "I16", "U16" -> 16;
        case "U32" -> 32;
        case "U64", "C64" -> 64;
        default -> dtype == null ? 0 : dtype.byteSize() * Byte.SIZE;
      };
    }
  }
}
