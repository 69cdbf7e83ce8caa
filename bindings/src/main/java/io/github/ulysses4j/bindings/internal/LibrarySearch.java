package io.github.ulysses4j.bindings.internal;

import io.github.ulysses4j.bindings.LibraryUnavailableException;
import io.github.ulysses4j.bindings.LoadedLibrary;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Collectors;

/** One attempt to find a library, which notes why each place would not do. */
final class LibrarySearch {
  /** A library that the raw package can now call, and the optional functions that it lacks. */
  record Found(LoadedLibrary library, Set<String> lacking) {}

  private final LibrarySpec spec;
  private final List<String> tried = new ArrayList<>();

  LibrarySearch(LibrarySpec spec) {
    this.spec = spec;
  }

  Found run() {
    if (!System.getProperty("os.name", "").equals("Linux")) {
      throw new LibraryUnavailableException(
          "%s is supported on Linux only, WSL included, and this is %s."
              .formatted(spec.name(), System.getProperty("os.name")));
    }
    Optional<String> setting =
        Optional.ofNullable(System.getProperty(spec.property()))
            .filter(value -> !value.isBlank())
            .or(() -> SearchPath.variable(spec.variable()));
    try {
      return setting.map(this::at).orElseGet(this::anywhere).orElseThrow(() -> failure(setting));
    } catch (IllegalCallerException e) {
      throw SharedObject.lacksNativeAccess(spec.name());
    } catch (InvalidPathException e) {
      throw new LibraryUnavailableException(
          "The search for %s met an invalid path: %s".formatted(spec.name(), e.getMessage()));
    }
  }

  private Optional<Found> at(String setting) {
    Path path = Path.of(setting).toAbsolutePath();
    return Files.isDirectory(path) ? inFolders(List.of(path)) : firstOf(List.of(path.toString()));
  }

  /**
   * A copy that the process already has comes first, since a caller's handles belong to it.
   * LD_LIBRARY_PATH is searched here, because the dynamic linker would let a system copy with a
   * more wanted name beat it.
   */
  private Optional<Found> anywhere() {
    return firstOf(spec.fileNames().stream().filter(SharedObject::isLoaded).toList())
        .or(() -> inFolders(SearchPath.preferred()))
        .or(() -> firstOf(spec.fileNames()))
        .or(() -> inFolders(SearchPath.usual()));
  }

  private Optional<Found> inFolders(List<Path> folders) {
    for (Path folder : folders) {
      List<String> files =
          spec.fileNames().stream()
              .map(folder::resolve)
              .filter(Files::exists)
              .map(Path::toString)
              .toList();
      if (files.isEmpty()) {
        tried.add(folder + ": not there");
      }
      Optional<Found> found = firstOf(files);
      if (found.isPresent()) {
        return found;
      }
    }
    return Optional.empty();
  }

  private Optional<Found> firstOf(List<String> files) {
    for (String file : files) {
      // A refused file is closed again, or it would answer for its name from then on.
      try (var candidate = SharedObject.open(file)) {
        return Optional.of(accept(candidate));
      } catch (IOException | UnsatisfiedLinkError e) {
        String place = file.contains("/") ? file : file + " on the dynamic linker's path";
        tried.add(place + ": " + e.getMessage());
      }
    }
    return Optional.empty();
  }

  @SuppressWarnings("restricted")
  private Found accept(SharedObject candidate) throws IOException {
    List<Integer> version = spec.versionReader().read(candidate);
    if (Arrays.compare(version.toArray(Integer[]::new), spec.oldest().toArray(Integer[]::new))
        < 0) {
      throw new IOException(
          "too old: version %s, where %s or later is needed"
              .formatted(dotted(version), dotted(spec.oldest())));
    }
    List<String> functions = spec.functions();
    List<String> lacking = candidate.lacking(functions);
    List<String> needed = lacking.stream().filter(name -> !spec.optional().contains(name)).toList();
    if (!needed.isEmpty()) {
      throw new IOException("incomplete: it lacks " + String.join(", ", needed));
    }
    Path path = candidate.fileOf(functions.getFirst());
    // The generated classes find their functions among what this class loader has loaded.
    System.load(path.toString());
    return new Found(new LoadedLibrary(spec.name(), dotted(version), path), Set.copyOf(lacking));
  }

  private LibraryUnavailableException failure(Optional<String> setting) {
    return new LibraryUnavailableException(
        "%s (%s) could not be loaded. Tried%s:\n  %s\n%s To choose its file or folder, set the system property %s or the environment variable %s."
            .formatted(
                spec.name(),
                String.join(" or ", spec.fileNames()),
                setting.isPresent() ? " only what the setting names" : "",
                String.join("\n  ", tried),
                spec.howToGet(),
                spec.property(),
                spec.variable()));
  }

  private static String dotted(List<Integer> version) {
    return version.stream().map(String::valueOf).collect(Collectors.joining("."));
  }
}
