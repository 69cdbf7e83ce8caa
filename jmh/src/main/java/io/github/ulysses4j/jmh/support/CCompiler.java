package io.github.ulysses4j.jmh.support;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.Optional;

/** Compiles the baselines that are written in C, from this package's resources. */
public final class CCompiler {
  private CCompiler() {}

  /** Finds a program on PATH, or at its own path if that has a slash. */
  public static Optional<Path> find(String program) {
    String folders = program.contains("/") ? "" : System.getenv().getOrDefault("PATH", "");
    return Arrays.stream(folders.split(":", -1))
        .map(folder -> Path.of(folder).resolve(program).toAbsolutePath())
        .filter(Files::isExecutable)
        .findFirst();
  }

  /** Compiles a source into a temporary file, which is deleted at exit, and returns that file. */
  public static Path compile(String compiler, String resource, String... options)
      throws IOException, InterruptedException {
    Path result = Files.createTempFile(resource, "");
    result.toFile().deleteOnExit();
    var line = new ArrayList<>(List.of(compiler, "-O2", "-o", result.toString()));
    line.addAll(List.of(options));
    line.addAll(List.of("-xc", "-", "-xnone"));
    var compile = new ProcessBuilder(line).redirectError(ProcessBuilder.Redirect.INHERIT);
    // Otherwise conda-forge's mpicc looks for conda-forge's C compiler, which may not be installed.
    List.of("MPICH_CC", "OMPI_CC").forEach(key -> compile.environment().putIfAbsent(key, "cc"));
    Process process = compile.start();
    try (InputStream source =
            Objects.requireNonNull(CCompiler.class.getResourceAsStream(resource));
        var input = process.getOutputStream()) {
      source.transferTo(input);
    }
    if (process.waitFor() != 0) {
      throw new IOException(
          "%s failed on %s. Install what its messages above miss.".formatted(compiler, resource));
    }
    return result;
  }
}
