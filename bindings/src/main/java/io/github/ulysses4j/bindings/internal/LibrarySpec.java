package io.github.ulysses4j.bindings.internal;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.bindings.LibraryUnavailableException;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.Locale;
import java.util.Set;

/**
 * What to look for.
 *
 * @param name what users call the library
 * @param key its part of the settings' names, and the name of its symbol list
 * @param fileNames its file names, the most wanted first
 * @param oldest the oldest version that will do
 * @param optional the bound functions that some accepted versions lack
 * @param howToGet a sentence that says where to get it
 * @param versionReader asks a candidate for its version
 */
public record LibrarySpec(
    String name,
    String key,
    List<String> fileNames,
    List<Integer> oldest,
    Set<String> optional,
    String howToGet,
    VersionReader versionReader) {

  /** Reads a version as its numbers, the major one first. */
  public interface VersionReader {
    /** Throws, with the reason as the message, if the library gives none. */
    List<Integer> read(SharedObject library) throws IOException;
  }

  String property() {
    return "ulysses4j." + key + ".library";
  }

  String variable() {
    return property().toUpperCase(Locale.ROOT).replace('.', '_');
  }

  /** Returns every function that the raw package binds. */
  List<String> functions() {
    String resource = "/META-INF/ulysses4j/symbols/" + key + ".txt";
    try (InputStream list = LibrarySpec.class.getResourceAsStream(resource)) {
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
}
