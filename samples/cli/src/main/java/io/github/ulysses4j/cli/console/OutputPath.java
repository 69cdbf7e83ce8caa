package io.github.ulysses4j.cli.console;

import io.github.ulysses4j.transformer.Refusal;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.jspecify.annotations.Nullable;

/** Refuses an output file that cannot be written, before a long run rather than after it. */
public final class OutputPath {
  /** Linux follows at most this many symbolic links. */
  private static final int MAX_LINKS = 40;

  private OutputPath() {}

  public static void check(Path output, @Nullable Path input) {
    try {
      if (Files.exists(output)) {
        require(!Files.isDirectory(output), output, "it is a directory. Name a file inside it.");
        require(Files.isRegularFile(output), output, "it is a pipe or a device. Name a file.");
        require(
            input == null || !Files.exists(input) || !Files.isSameFile(input, output),
            output,
            "it is the input file. Name another.");
        require(Files.isWritable(output), output, "it is read-only. Name another file.");
      }
      Path folder = followLinks(output).resolveSibling("");
      require(
          Files.isDirectory(folder),
          output,
          "the folder %s does not exist. Create it first.".formatted(folder));
      require(
          Files.isWritable(folder),
          output,
          "the folder %s is not writable. Name a file in another.".formatted(folder));
    } catch (IOException e) {
      throw Refusal.causedBy("Cannot write " + output, e);
    }
  }

  /** Refuses two checked paths that lead to one file. */
  public static void checkApart(Path trace, Path output) {
    try {
      require(
          !resolved(trace).equals(resolved(output)), trace, "it is the output too. Name another.");
    } catch (IOException e) {
      throw Refusal.causedBy("Cannot write " + trace, e);
    }
  }

  private static Path resolved(Path path) throws IOException {
    Path target = followLinks(path);
    return target.resolveSibling("").toRealPath().resolve(target.getFileName());
  }

  /**
   * Returns the file that a write would replace: the target of any links, even if it does not
   * exist.
   */
  private static Path followLinks(Path output) throws IOException {
    Path target = output.toAbsolutePath();
    for (int links = 0; Files.isSymbolicLink(target); links++) {
      require(links < MAX_LINKS, output, "its symbolic links form a loop. Name the file itself.");
      target = target.resolveSibling(Files.readSymbolicLink(target));
    }
    return target;
  }

  private static void require(boolean condition, Path output, String problem) {
    Refusal.require(condition, "Cannot write %s: %s", output, problem);
  }
}
