package io.github.ulysses4j.cli.console;

import io.github.ulysses4j.transformer.Refusal;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** A file in the system's temporary folder, which is deleted on close or when the JVM exits. */
public record TemporaryFile(Path path) implements AutoCloseable {
  public static TemporaryFile create(String suffix) throws IOException {
    try {
      Path path = Files.createTempFile("ulysses-", suffix);
      path.toFile().deleteOnExit();
      return new TemporaryFile(path);
    } catch (IOException e) {
      throw unwritable(e);
    }
  }

  /** Returns an exception that tells the user how to choose another temporary folder. */
  public static IOException unwritable(IOException cause) {
    return new IOException(
        "Cannot write a temporary file in %s: %s. Set ULYSSES_JAVA_OPTS=-Djava.io.tmpdir=FOLDER."
            .formatted(System.getProperty("java.io.tmpdir"), Refusal.reasonOf(cause)),
        cause);
  }

  @Override
  public void close() {
    var _ = path.toFile().delete();
  }
}
