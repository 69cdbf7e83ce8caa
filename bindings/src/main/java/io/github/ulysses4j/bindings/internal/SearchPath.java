package io.github.ulysses4j.bindings.internal;

import java.io.IOException;
import java.nio.file.DirectoryIteratorException;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Optional;

/** The folders where native libraries are usually installed. */
public final class SearchPath {
  private SearchPath() {}

  public static List<Path> ldLibraryPath() {
    return variable("LD_LIBRARY_PATH").stream()
        .flatMap(folders -> Arrays.stream(folders.split("[:;]")))
        .filter(folder -> !folder.isEmpty())
        .map(folder -> Path.of(folder).toAbsolutePath())
        .distinct()
        .toList();
  }

  /** Returns the folders where CUDA toolkits, conda, pip and WSL install NVIDIA's libraries. */
  static List<Path> installFolders() {
    var folders = new LinkedHashSet<Path>();
    for (Path toolkit : prefixes("CUDA_HOME", "CUDA_PATH")) {
      folders.addAll(List.of(toolkit.resolve("lib64"), toolkit.resolve("lib")));
    }
    folders.add(Path.of("/usr/local/cuda/lib64"));
    prefixes("CONDA_PREFIX").forEach(prefix -> folders.add(prefix.resolve("lib")));
    for (Path environment : prefixes("VIRTUAL_ENV", "CONDA_PREFIX")) {
      for (Path python : children(environment.resolve("lib"), "python3*")) {
        children(python.resolve("site-packages/nvidia"), "{cublas,nccl,cu[0-9]*}")
            .forEach(wheel -> folders.add(wheel.resolve("lib")));
      }
    }
    folders.add(Path.of("/usr/lib/wsl/lib"));
    return List.copyOf(folders);
  }

  /** Returns an environment variable, unless it is unset or blank. */
  public static Optional<String> variable(String name) {
    return Optional.ofNullable(System.getenv(name)).filter(value -> !value.isBlank());
  }

  private static List<Path> prefixes(String... variables) {
    return Arrays.stream(variables)
        .flatMap(name -> variable(name).stream())
        .map(prefix -> Path.of(prefix).toAbsolutePath())
        .toList();
  }

  private static List<Path> children(Path folder, String glob) {
    var found = new ArrayList<Path>();
    try (DirectoryStream<Path> entries = Files.newDirectoryStream(folder, glob)) {
      entries.forEach(found::add);
    } catch (IOException | DirectoryIteratorException e) {
      return List.of();
    }
    return found.stream().sorted().toList();
  }
}
