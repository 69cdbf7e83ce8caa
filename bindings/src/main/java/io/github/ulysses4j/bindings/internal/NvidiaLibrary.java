package io.github.ulysses4j.bindings.internal;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.bindings.LibraryUnavailableException;
import io.github.ulysses4j.bindings.LoadedLibrary;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.locks.ReentrantLock;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * The CUDA driver, cuBLAS or NCCL. The first use finds the library, and checks each candidate's
 * version and functions. A failure is not cached, so a corrected setting takes effect.
 */
public final class NvidiaLibrary extends LibrarySearch<NvidiaLibrary.Found> {
  /** A library that the raw package can now call, and the optional functions that it lacks. */
  public record Found(LoadedLibrary library, Set<String> lacking) {}

  /** Reads a version as its numbers, the major one first. */
  public interface VersionReader {
    /** Throws, with the reason as the message, if the library reports no version. */
    List<Integer> read(SharedObject library) throws IOException;
  }

  private final List<Integer> oldest;
  private final Set<String> optional;
  private final VersionReader versionReader;
  private final ReentrantLock loading = new ReentrantLock();
  private volatile @Nullable Found found;

  /**
   * Loads nothing yet. {@link LibrarySearch} explains the other parameters.
   *
   * @param oldest the oldest supported version
   * @param optional the bound functions that some supported versions lack
   */
  public NvidiaLibrary(
      String name,
      String key,
      List<String> fileNames,
      List<Integer> oldest,
      Set<String> optional,
      String howToGet,
      VersionReader versionReader) {
    super(name, key, fileNames, howToGet);
    this.oldest = oldest;
    this.optional = optional;
    this.versionReader = versionReader;
  }

  /** Returns the library, or throws {@link LibraryUnavailableException}. */
  public LoadedLibrary get() {
    return loadOnce().library();
  }

  /** Tells whether the library has one of the optional functions. */
  public boolean has(String function) {
    return !loadOnce().lacking().contains(function);
  }

  /** Runs an action that loads a library, and returns the reason if the library is unavailable. */
  public static Optional<String> unavailableReason(Runnable action) {
    try {
      action.run();
      return Optional.empty();
    } catch (LibraryUnavailableException e) {
      return Optional.of(String.valueOf(e.getMessage()));
    }
  }

  /** Returns every function that the raw package of the library with this key binds. */
  public static List<String> boundFunctions(String key) {
    String resource = "/META-INF/ulysses4j/symbols/" + key + ".txt";
    try (InputStream list = NvidiaLibrary.class.getResourceAsStream(resource)) {
      if (list == null) {
        throw new LibraryUnavailableException(
            "The resource "
                + resource
                + " is missing. Keep it when repackaging ulysses4j-bindings.");
      }
      return new String(list.readAllBytes(), UTF_8)
          .lines()
          .filter(line -> line.startsWith("function "))
          .map(line -> line.substring("function ".length()))
          .toList();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private Found loadOnce() {
    Found known = found;
    if (known != null) {
      return known;
    }
    loading.lock();
    try {
      known = found;
      if (known == null) {
        known = OsThread.blocking(this::search); // dlopen and dlerror need the same OS thread
        found = known;
      }
      return known;
    } finally {
      loading.unlock();
    }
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
    List<Integer> version = versionReader.read(candidate);
    if (Arrays.compare(version.toArray(Integer[]::new), oldest.toArray(Integer[]::new)) < 0) {
      throw new IOException(
          "too old: version %s, where %s or later is needed"
              .formatted(dotted(version), dotted(oldest)));
    }
    List<String> functions = boundFunctions(key);
    List<String> lacking = functions.stream().filter(it -> !candidate.has(it)).toList();
    List<String> needed = lacking.stream().filter(it -> !optional.contains(it)).toList();
    if (!needed.isEmpty()) {
      throw new IOException("incomplete: it lacks " + String.join(", ", needed));
    }
    Path path = candidate.fileOf(functions.getFirst());
    // The generated classes look up their functions in the libraries of this class loader.
    System.load(path.toString());
    return new Found(new LoadedLibrary(name, dotted(version), path), Set.copyOf(lacking));
  }

  private static String dotted(List<Integer> version) {
    return version.stream().map(String::valueOf).collect(Collectors.joining("."));
  }
}
