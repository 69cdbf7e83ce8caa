package io.github.ulysses4j.bindings.mpi;

import io.github.ulysses4j.bindings.internal.JvmSignals;
import io.github.ulysses4j.bindings.internal.LibrarySearch;
import io.github.ulysses4j.bindings.internal.SearchPath;
import io.github.ulysses4j.bindings.internal.SharedObject;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/** Finds an MPI library, and prefers the one that belongs to the launcher of this process. */
final class MpiSearch extends LibrarySearch<MpiFunctions> {
  private static final String STANDARD_ABI_FILE = "libmpi_abi.so.1";

  /** The programs of an installation that start its ranks, directly or through a script. */
  private static final String LAUNCHERS =
      "mpirun.*|mpiexec.*|hydra_pmi_proxy|prterun|prted|prte|orterun|orted";

  MpiSearch(List<MpiFamily> families) {
    super(
        "MPI",
        "mpi",
        Stream.concat(families.stream().flatMap(MpiSearch::filesOf), Stream.of(STANDARD_ABI_FILE))
            .toList(),
        "It comes with the mpich and openmpi packages of Debian and conda-forge.");
  }

  @Override
  protected Optional<MpiFunctions> inDefaultPlaces() {
    return inFolders(libraryFolders(parentLaunchers()))
        .or(() -> inFolders(SearchPath.ldLibraryPath()))
        .or(() -> inFolders(libraryFolders(mpirunsOnPath())))
        .or(this::onLinkerPath);
  }

  /**
   * A rejected file stays open: MPI's libraries start threads and patch other libraries as they
   * load, so unloading one is unsafe.
   */
  @Override
  protected MpiFunctions load(String file) throws IOException {
    JvmSignals.protect();
    return new MpiFunctions(SharedObject.open(file));
  }

  private static Stream<String> filesOf(MpiFamily family) {
    return switch (family) {
      case MPICH -> Stream.of("libmpi.so.12", "libmpich.so.12");
      case OPEN_MPI -> Stream.of("libmpi.so.40");
    };
  }

  private static Stream<Path> parentLaunchers() {
    return Stream.iterate(
            ProcessHandle.current().parent(),
            Optional::isPresent,
            each -> each.flatMap(ProcessHandle::parent))
        .flatMap(each -> each.flatMap(process -> process.info().command()).stream())
        .map(Path::of)
        .filter(program -> String.valueOf(program.getFileName()).matches(LAUNCHERS));
  }

  private static Stream<Path> mpirunsOnPath() {
    return SearchPath.variable("PATH").stream()
        .flatMap(folders -> Arrays.stream(folders.split(":", -1)))
        .filter(folder -> folder.startsWith("/"))
        .map(folder -> Path.of(folder, "mpirun"))
        .filter(Files::isExecutable);
  }

  /** Returns the library folders of the installations that these programs belong to. */
  private static List<Path> libraryFolders(Stream<Path> programs) {
    String machine = System.getProperty("os.arch", "").replace("amd64", "x86_64");
    return programs
        .flatMap(
            program ->
                Stream.of("lib", "lib64", "lib/" + machine + "-linux-gnu")
                    .map(folder -> program.resolveSibling("../" + folder).normalize()))
        .filter(Files::isDirectory)
        .distinct()
        .toList();
  }
}
