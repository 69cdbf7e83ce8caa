package io.github.ulysses4j.bindings;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.bindings.cuda.Cuda;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;

/**
 * Runs test programs in new JVMs, because a process never unloads a library. It also compiles the
 * fake libraries that they load.
 */
public final class IsolatedJvm {
  /** What a program printed. */
  record Output(String out, String err) {}

  private final Path folder;
  private final Map<String, String> variables = new HashMap<>();
  private final List<String> flags = new ArrayList<>(List.of("-XX:TieredStopAtLevel=1"));

  public IsolatedJvm(Path folder) {
    this.folder = folder;
  }

  public IsolatedJvm variable(String name, Object value) {
    variables.put(name, value.toString());
    return this;
  }

  /** Lets the programs use this process's emulator. */
  public IsolatedJvm onTheEmulator() {
    return variable("LD_LIBRARY_PATH", Cuda.library().path().resolveSibling(""));
  }

  IsolatedJvm property(String name, Object value) {
    flags.add("-D" + name + "=" + value);
    return this;
  }

  /** Runs a class with native access, and with none of this process's library settings. */
  public String run(Class<?> main, String... arguments) throws Exception {
    return java(List.of("--enable-native-access=ALL-UNNAMED"), main, arguments).out();
  }

  Output java(List<String> moreFlags, Class<?> main, String... arguments) throws Exception {
    var command = new ArrayList<String>();
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(flags);
    command.addAll(moreFlags);
    command.addAll(List.of("-cp", System.getProperty("java.class.path"), main.getName()));
    command.addAll(List.of(arguments));
    return execute(command);
  }

  /** Compiles C source into a shared library at a path below the folder. */
  public Path compileLibrary(String file, String source) throws Exception {
    Path library = folder.resolve(file);
    Files.createDirectories(library.getParent());
    Path c = Files.writeString(folder.resolve("source.c"), source);
    execute(
        List.of(
            "cc",
            "-shared",
            "-fPIC",
            "-Wl,-soname," + library.getFileName(),
            "-o",
            library.toString(),
            c.toString()));
    return library;
  }

  private Output execute(List<String> command) throws Exception {
    Path out = folder.resolve("out.txt");
    Path err = folder.resolve("err.txt");
    var builder =
        new ProcessBuilder(command).redirectOutput(out.toFile()).redirectError(err.toFile());
    builder
        .environment()
        .keySet()
        .removeIf(
            name ->
                name.matches(
                    "LD_LIBRARY_PATH|CUDA_HOME|CUDA_PATH|CONDA_PREFIX|VIRTUAL_ENV|ULYSSES4J_.*"));
    builder.environment().putAll(variables);
    Process process = builder.start();
    try {
      assertThat(process.waitFor(2, TimeUnit.MINUTES)).as("%s ended in time", command).isTrue();
    } finally {
      process.destroyForcibly();
    }
    var output = new Output(Files.readString(out), Files.readString(err));
    assertThat(process.exitValue()).as("%s", output).isZero();
    return output;
  }
}
