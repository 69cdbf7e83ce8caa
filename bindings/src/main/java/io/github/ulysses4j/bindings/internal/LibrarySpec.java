package io.github.ulysses4j.bindings.internal;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.bindings.LibraryUnavailableException;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.Set;

/**
 * Describes one of NVIDIA's libraries to the search.
 *
 * @param name what users call the library
 * @param key the KEY in the setting {@code ulysses4j.KEY.library}, and the name of the symbol list
 * @param fileNames the library's file names, in order of preference
 * @param oldest the oldest supported version
 * @param optional the bound functions that some supported versions lack
 * @param howToGet a sentence that says where to get the library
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
    /**
     * Returns the version, or throws with the reason as the message if the library reports none.
     */
    List<Integer> read(SharedObject library) throws IOException;
  }

  /** Returns every function that the raw package of the library with this key binds. */
  public static List<String> boundFunctions(String key) {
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
