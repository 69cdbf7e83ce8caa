package io.github.ulysses4j.transformer;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** Reads a file that must fit in memory, such as a config or a tokenizer. */
public final class SmallFiles {
  private SmallFiles() {}

  /** Refuses a folder, a pipe, a missing file, and a file of more than {@code maxMiB}. */
  public static byte[] read(Path file, long maxMiB) {
    try {
      Refusal.require(
          Files.size(file) <= maxMiB << 20 && Files.isRegularFile(file),
          "%s is not a regular file of at most %d MiB. Check the path.",
          file,
          maxMiB);
      return Files.readAllBytes(file);
    } catch (IOException e) {
      throw Refusal.unreadable(file, e);
    }
  }
}
