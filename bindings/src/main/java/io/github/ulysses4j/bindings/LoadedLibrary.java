package io.github.ulysses4j.bindings;

import java.nio.file.Path;

/**
 * A native library that has been loaded, and is never unloaded. Immutable; any thread may use it.
 *
 * @param name the library's name, such as "NCCL"
 * @param version the library's version, such as "2.29.3"; for the driver, the newest CUDA version
 *     that it supports
 * @param path the file that the library was loaded from
 */
public record LoadedLibrary(String name, String version, Path path) {
  @Override
  public String toString() {
    return "%s %s (%s)".formatted(name, version, path);
  }
}
