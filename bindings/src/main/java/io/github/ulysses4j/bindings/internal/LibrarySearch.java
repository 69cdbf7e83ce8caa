package io.github.ulysses4j.bindings.internal;

import io.github.ulysses4j.bindings.LibraryUnavailableException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Optional;

/**
 * Finds and loads a native library. It records why each place was rejected, for the error message.
 * One thread at a time may search.
 *
 * @param <T> the loaded library
 */
public abstract class LibrarySearch<T> {
  final String name;
  final String key;
  private final String property;
  private final String variable;
  private final List<String> fileNames;
  private final String howToGet;
  private final List<String> rejections = new ArrayList<>();

  /**
   * Describes the library.
   *
   * @param key the KEY in the setting {@code ulysses4j.KEY.library}, and the name of the symbol
   *     list
   * @param fileNames the library's file names, in order of preference
   * @param howToGet a sentence that says where to get the library
   */
  protected LibrarySearch(String name, String key, List<String> fileNames, String howToGet) {
    this.name = name;
    this.key = key;
    this.property = "ulysses4j." + key + ".library";
    this.variable = property.toUpperCase(Locale.ROOT).replace('.', '_');
    this.fileNames = fileNames;
    this.howToGet = howToGet;
  }

  /** Searches the places where this library is usually installed. */
  protected abstract Optional<T> inDefaultPlaces();

  /** Loads one candidate, or throws with the reason for rejecting it as the message. */
  protected abstract T load(String file) throws IOException;

  /** Loads the library from the place that the user's setting names, or else searches for it. */
  public final T search() {
    rejections.clear();
    String system = System.getProperty("os.name", "");
    if (!system.equals("Linux")) {
      throw new LibraryUnavailableException(
          "%s is supported on Linux only, WSL included, and this is %s.".formatted(name, system));
    }
    Optional<String> setting =
        Optional.ofNullable(System.getProperty(property))
            .filter(value -> !value.isBlank())
            .or(() -> SearchPath.variable(variable));
    try {
      return setting.map(this::at).orElseGet(this::anywhere).orElseThrow(() -> failure(setting));
    } catch (IllegalCallerException e) {
      Module module = LibrarySearch.class.getModule();
      throw new LibraryUnavailableException(
          "%s cannot be loaded without native access. Start Java with --enable-native-access=%s."
              .formatted(name, module.isNamed() ? module.getName() : "ALL-UNNAMED"));
    } catch (InvalidPathException e) {
      throw new LibraryUnavailableException(
          "The search for %s met an invalid path: %s".formatted(name, e.getMessage()));
    }
  }

  /** Tries every file name in the first folder, then in the second, and so on. */
  protected final Optional<T> inFolders(List<Path> folders) {
    for (Path folder : folders) {
      List<String> files =
          fileNames.stream()
              .map(folder::resolve)
              .filter(Files::exists)
              .map(Path::toString)
              .toList();
      if (files.isEmpty()) {
        rejections.add(folder + ": not there");
      }
      Optional<T> found = firstOf(files);
      if (found.isPresent()) {
        return found;
      }
    }
    return Optional.empty();
  }

  /** Lets the dynamic linker search for each file name. */
  protected final Optional<T> onLinkerPath() {
    return firstOf(fileNames);
  }

  private Optional<T> at(String setting) {
    Path path = Path.of(setting).toAbsolutePath();
    return Files.isDirectory(path) ? inFolders(List.of(path)) : firstOf(List.of(path.toString()));
  }

  /** A copy that is loaded already comes first, since a caller's handles belong to it. */
  private Optional<T> anywhere() {
    return firstOf(fileNames.stream().filter(SharedObject::isLoaded).toList())
        .or(this::inDefaultPlaces);
  }

  private Optional<T> firstOf(List<String> files) {
    for (String file : files) {
      try {
        return Optional.of(load(file));
      } catch (IOException | UnsatisfiedLinkError e) {
        String place = file.contains("/") ? file : file + " on the dynamic linker's path";
        rejections.add(place + ": " + e.getMessage());
      }
    }
    return Optional.empty();
  }

  private LibraryUnavailableException failure(Optional<String> setting) {
    return new LibraryUnavailableException(
        "%s (%s) could not be loaded. Tried%s:\n  %s\n%s To choose its file or folder, set the system property %s or the environment variable %s."
            .formatted(
                name,
                String.join(" or ", fileNames),
                setting.isPresent() ? " only what the setting names" : "",
                String.join("\n  ", rejections),
                howToGet,
                property,
                variable));
  }
}
