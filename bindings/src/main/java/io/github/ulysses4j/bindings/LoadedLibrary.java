package io.github.ulysses4j.bindings;

import java.nio.file.Path;

/**
 * A native library that is in use. It stays loaded. Immutable; any thread may use it.
 *
 * @param name such as "NCCL"
 * @param version such as "2.29.3"; for the driver, the newest CUDA that it supports
 * @param path the file that it was loaded from
 */
public record LoadedLibrary(String name, String version, Path path) {
  @Override
  public String toString() {
    return "%s %s (%s)".formatted(name, version, path);
  }
}
