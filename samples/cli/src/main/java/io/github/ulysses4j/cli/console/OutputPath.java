package io.github.ulysses4j.cli.console;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.jspecify.annotations.Nullable;

/** Finds out before a long run that its results could not be written. */
public final class OutputPath {
  /** Linux's limit. */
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
      throw new BadInputException("Cannot write " + output + ": ", e);
    }
  }

  /** Refuses two checked paths that lead to one file. */
  public static void checkApart(Path trace, Path output) {
    try {
      require(
          !resolved(trace).equals(resolved(output)), trace, "it is the output too. Name another.");
    } catch (IOException e) {
      throw new BadInputException("Cannot write " + trace + ": ", e);
    }
  }

  private static Path resolved(Path path) throws IOException {
    Path target = followLinks(path);
    return target.resolveSibling("").toRealPath().resolve(target.getFileName());
  }

  /** The file is replaced where its links lead, even if nothing is there yet. */
  private static Path followLinks(Path output) throws IOException {
    Path target = output.toAbsolutePath();
    for (int links = 0; Files.isSymbolicLink(target); links++) {
      require(links < MAX_LINKS, output, "its symbolic links form a loop. Name the file itself.");
      target = target.resolveSibling(Files.readSymbolicLink(target));
    }
    return target;
  }

  private static void require(boolean condition, Path output, String problem) {
    BadInputException.require(condition, "Cannot write %s: %s", output, problem);
  }
}
