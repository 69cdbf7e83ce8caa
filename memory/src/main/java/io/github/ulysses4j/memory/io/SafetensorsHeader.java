package io.github.ulysses4j.memory.io;

import io.github.ulysses4j.memory.layout.Geometry;
import java.util.Map;

/**
 * What a checked safetensors header says. Immutable.
 *
 * @param entries the tensors by name, in the order of their data
 * @param dataStart where in the file the data begins
 */
record SafetensorsHeader(Map<String, Entry> entries, Map<String, String> metadata, long dataStart) {
  static final String METADATA_KEY = "__metadata__";

  /** The reference reader's limit. */
  static final int MAX_BYTES = 100_000_000;

  /** NumPy's limit. */
  static final int MAX_AXES = 64;

  /** One tensor. Its offsets count bytes from the start of the data, and the end is exclusive. */
  record Entry(String name, String type, Geometry geometry, long start, long end) {
    long bytes() {
      return end - start;
    }
  }
}
