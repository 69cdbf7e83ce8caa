package io.github.ulysses4j.bindings.mpi;

import io.github.ulysses4j.bindings.LibraryUnavailableException;
import io.github.ulysses4j.bindings.internal.JvmSignals;
import io.github.ulysses4j.bindings.internal.SearchPath;
import io.github.ulysses4j.bindings.internal.SharedObject;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/** One attempt to find an MPI library, which notes why each place would not do. */
final class MpiSearch {
  private static final String PROPERTY = "ulysses4j.mpi.library";
  private static final String VARIABLE = "ULYSSES4J_MPI_LIBRARY";
  private static final String STANDARD_ABI_FILE = "libmpi_abi.so.1";

  /** The programs of an installation that start its ranks, directly or through a script. */
  private static final String LAUNCHERS =
      "mpirun.*|mpiexec.*|hydra_pmi_proxy|prterun|prted|prte|orterun|orted";

  private final List<String> fileNames;
  private final List<String> tried = new ArrayList<>();

  MpiSearch(List<MpiFamily> families) {
    this.fileNames =
        Stream.concat(families.stream().flatMap(MpiSearch::filesOf), Stream.of(STANDARD_ABI_FILE))
            .toList();
  }

  MpiFunctions run() {
    if (!System.getProperty("os.name", "").equals("Linux")) {
      throw new LibraryUnavailableException(
          "MPI is supported on Linux only, and this is %s."
              .formatted(System.getProperty("os.name")));
    }
    Optional<String> setting =
        Optional.ofNullable(System.getProperty(PROPERTY))
            .filter(value -> !value.isBlank())
            .or(() -> SearchPath.variable(VARIABLE));
    try {
      JvmSignals.keep();
      return setting.map(this::at).orElseGet(this::anywhere).orElseThrow(() -> failure(setting));
    } catch (IllegalCallerException e) {
      throw SharedObject.lacksNativeAccess("MPI");
    } catch (InvalidPathException e) {
      throw new LibraryUnavailableException(
          "The search for MPI met an invalid path: " + e.getMessage());
    }
  }

  private static Stream<String> filesOf(MpiFamily family) {
    return switch (family) {
      case MPICH -> Stream.of("libmpi.so.12", "libmpich.so.12");
      case OPEN_MPI -> Stream.of("libmpi.so.40");
    };
  }

  private Optional<MpiFunctions> at(String setting) {
    Path path = Path.of(setting).toAbsolutePath();
    return Files.isDirectory(path) ? inFolders(List.of(path)) : firstOf(List.of(path.toString()));
  }

  /** A copy that the process already has comes first, since its host may have initialised it. */
  private Optional<MpiFunctions> anywhere() {
    return firstOf(fileNames.stream().filter(SharedObject::isLoaded).toList())
        .or(() -> inFolders(beside(ancestors())))
        .or(() -> inFolders(SearchPath.preferred()))
        .or(() -> inFolders(beside(onPath())))
        .or(() -> firstOf(fileNames));
  }

  private static Stream<Path> ancestors() {
    return Stream.iterate(
            ProcessHandle.current().parent(),
            Optional::isPresent,
            each -> each.flatMap(ProcessHandle::parent))
        .flatMap(each -> each.flatMap(process -> process.info().command()).stream())
        .map(Path::of)
        .filter(program -> String.valueOf(program.getFileName()).matches(LAUNCHERS));
  }

  private static Stream<Path> onPath() {
    return SearchPath.variable("PATH").stream()
        .flatMap(folders -> Arrays.stream(folders.split(":", -1)))
        .filter(folder -> folder.startsWith("/"))
        .map(folder -> Path.of(folder, "mpirun"))
        .filter(Files::isExecutable);
  }

  /** Returns the library folders of the installations that these programs belong to. */
  private static List<Path> beside(Stream<Path> programs) {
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

  private Optional<MpiFunctions> inFolders(List<Path> folders) {
    for (Path folder : folders) {
      List<String> files =
          fileNames.stream()
              .map(folder::resolve)
              .filter(Files::exists)
              .map(Path::toString)
              .toList();
      if (files.isEmpty()) {
        tried.add(folder + ": not there");
      }
      Optional<MpiFunctions> found = firstOf(files);
      if (found.isPresent()) {
        return found;
      }
    }
    return Optional.empty();
  }

  /** No file is closed again: MPI's own libraries start threads and patch others as they load. */
  private Optional<MpiFunctions> firstOf(List<String> files) {
    for (String file : files) {
      try {
        return Optional.of(new MpiFunctions(SharedObject.open(file)));
      } catch (IOException e) {
        tried.add(
            (file.contains("/") ? file : file + " on the dynamic linker's path")
                + ": "
                + e.getMessage());
      }
    }
    return Optional.empty();
  }

  private LibraryUnavailableException failure(Optional<String> setting) {
    return new LibraryUnavailableException(
        ("MPI (%s) could not be loaded. Tried%s:\n  %s\nIt comes with the mpich and openmpi packages of Debian and conda-forge."
                + " To choose its file or folder, set the system property %s or the environment variable %s.")
            .formatted(
                String.join(" or ", fileNames),
                setting.isPresent() ? " only what the setting names" : "",
                String.join("\n  ", tried),
                PROPERTY,
                VARIABLE));
  }
}
