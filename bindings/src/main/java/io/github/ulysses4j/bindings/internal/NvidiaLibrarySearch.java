package io.github.ulysses4j.bindings.internal;

import io.github.ulysses4j.bindings.LoadedLibrary;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Collectors;

/** Finds the CUDA driver, cuBLAS or NCCL, and checks each candidate's version and functions. */
final class NvidiaLibrarySearch extends LibrarySearch<NvidiaLibrarySearch.Found> {
  /** A library that the raw package can now call, and the optional functions that it lacks. */
  record Found(LoadedLibrary library, Set<String> lacking) {}

  private final LibrarySpec spec;

  NvidiaLibrarySearch(LibrarySpec spec) {
    super(spec.name(), spec.key(), spec.fileNames(), spec.howToGet());
    this.spec = spec;
  }

  /**
   * Searches LD_LIBRARY_PATH itself. The dynamic linker takes one name at a time, so it would
   * prefer the system's libcublas.so.13 to a libcublas.so on that path.
   */
  @Override
  protected Optional<Found> inDefaultPlaces() {
    return inFolders(SearchPath.ldLibraryPath())
        .or(this::onLinkerPath)
        .or(() -> inFolders(SearchPath.installFolders()));
  }

  @Override
  protected Found load(String file) throws IOException {
    // A rejected file must be closed, or the dynamic linker would return it for this name from now
    // on.
    try (var candidate = SharedObject.open(file)) {
      return accept(candidate);
    }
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
    List<String> functions = LibrarySpec.boundFunctions(spec.key());
    List<String> lacking = functions.stream().filter(name -> !candidate.has(name)).toList();
    List<String> needed = lacking.stream().filter(name -> !spec.optional().contains(name)).toList();
    if (!needed.isEmpty()) {
      throw new IOException("incomplete: it lacks " + String.join(", ", needed));
    }
    Path path = candidate.fileOf(functions.getFirst());
    // The generated classes look up their functions in the libraries of this class loader.
    System.load(path.toString());
    return new Found(new LoadedLibrary(spec.name(), dotted(version), path), Set.copyOf(lacking));
  }

  private static String dotted(List<Integer> version) {
    return version.stream().map(String::valueOf).collect(Collectors.joining("."));
  }
}
