package io.github.ulysses4j.cli;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.bindings.testing.Mpirun;
import java.io.File;
import java.io.IOException;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
import java.util.function.Predicate;
import java.util.jar.JarOutputStream;
import java.util.zip.Deflater;
import java.util.zip.ZipEntry;

/** A JVM with this one's class path, whose kernels or GPUs a test can take away. */
public final class OtherJvm {
  private static final String KERNELS = "META-INF/ulysses4j/kernels";

  private final Path folder;
  private ProcessBuilder builder = new ProcessBuilder();
  private BooleanSupplier timeToStop;
  private final List<String> classPath =
      new ArrayList<>(List.of(System.getProperty("java.class.path").split(File.pathSeparator)));

  public OtherJvm(Path folder) {
    this.folder = folder;
  }

  /** Starts it once for each rank. Call this first. */
  public OtherJvm under(Mpirun mpirun, int ranks) {
    builder = mpirun.job(ranks, List.of());
    return this;
  }

  /** Sends it SIGTERM once the condition holds. */
  public OtherJvm stoppedWhen(BooleanSupplier condition) {
    timeToStop = condition;
    return this;
  }

  /** Adds variables to its environment. */
  public OtherJvm withVariables(Map<String, String> variables) {
    builder.environment().putAll(variables);
    return this;
  }

  /** Takes away the emulator, and hides any real GPU. */
  public OtherJvm withoutGpus() {
    builder.environment().remove("LD_LIBRARY_PATH");
    builder.environment().put("CUDA_VISIBLE_DEVICES", "");
    return this;
  }

  /** Replaces the kernels' class-path entry with a jar of the files whose names pass. */
  public OtherJvm withKernelJar(Predicate<String> kept) throws IOException {
    String resource =
        String.valueOf(OtherJvm.class.getResource("/" + KERNELS + "/build.properties"));
    List<String> entries =
        classPath.stream()
            .filter(entry -> resource.contains(Path.of(entry).toUri().getRawPath()))
            .toList();
    assertThat(entries).as("the class-path entry of %s", resource).hasSize(1);
    Path source = Path.of(entries.getFirst());
    Path jar = folder.resolve("kernels.jar");
    if (Files.isDirectory(source)) {
      pack(source.resolve(KERNELS), kept, jar);
    } else {
      try (var archive = FileSystems.newFileSystem(source)) {
        pack(archive.getPath(KERNELS), kept, jar);
      }
    }
    classPath.set(classPath.indexOf(entries.getFirst()), jar.toString());
    return this;
  }

  /** The arguments are as in {@link Cli#run}. The JVM's own warnings are left out of the result. */
  public Cli run(Class<?> main, String arguments, Object... more)
      throws IOException, InterruptedException {
    var command = new ArrayList<>(builder.command());
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    // These runs are too short for C2 or a concurrent collector to repay their cost.
    command.addAll(List.of("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"));
    command.add("--add-modules=jdk.incubator.vector");
    command.add("--enable-native-access=ALL-UNNAMED");
    command.addAll(List.of("-cp", String.join(File.pathSeparator, classPath), main.getName()));
    command.addAll(List.of(arguments.split(" ")));
    Arrays.stream(more).map(String::valueOf).forEach(command::add);
    Path out = folder.resolve("out");
    Path err = folder.resolve("err");
    var job = new ProcessBuilder(command).redirectOutput(out.toFile()).redirectError(err.toFile());
    job.environment().clear();
    job.environment().putAll(builder.environment());
    Process java = job.start();
    try {
      while (timeToStop != null && !java.waitFor(20, TimeUnit.MILLISECONDS)) {
        if (timeToStop.getAsBoolean()) {
          java.destroy();
          break;
        }
      }
      assertThat(java.waitFor(5, TimeUnit.MINUTES)).as("ended in time").isTrue();
    } finally {
      java.descendants().forEach(ProcessHandle::destroyForcibly);
      java.destroyForcibly();
    }
    String messages =
        Files.readString(err).replaceAll("(?m)^(WARNING: |Picked up |NOTE: ).*\\R", "");
    return new Cli(java.exitValue(), Files.readString(out), messages);
  }

  private static void pack(Path kernels, Predicate<String> kept, Path jar) throws IOException {
    try (var files = Files.list(kernels);
        var out = new JarOutputStream(Files.newOutputStream(jar))) {
      out.setLevel(Deflater.NO_COMPRESSION);
      for (Path file : files.toList()) {
        String name = String.valueOf(file.getFileName());
        if (kept.test(name)) {
          out.putNextEntry(new ZipEntry(KERNELS + "/" + name));
          Files.copy(file, out);
        }
      }
    }
  }
}
