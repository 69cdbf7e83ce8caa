package io.github.ulysses4j.bindings.testing;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assumptions.abort;

import io.github.ulysses4j.bindings.mpi.MpiFamily;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;

/**
 * An installed MPI launcher, for tests that start jobs on this host. The system properties {@code
 * ulysses4j.test.mpich} and {@code ulysses4j.test.openmpi} name each family's prefix; without one,
 * PATH is searched. It is immutable.
 */
public record Mpirun(MpiFamily family, Path program) {
  private static final int JOB_SECONDS = 900;

  /** How a job ended, with all that it printed. */
  public record Result(int status, String output) {}

  /**
   * Finds a family's launcher. If there is none, this skips the test, or fails it if {@code
   * ulysses4j.test.requireMpi} is true.
   */
  public static Mpirun of(MpiFamily family) {
    boolean mpich = family == MpiFamily.MPICH;
    String property = "ulysses4j.test." + (mpich ? "mpich" : "openmpi");
    String prefix = System.getProperty(property, "");
    Stream<String> folders =
        prefix.isEmpty()
            ? Arrays.stream(System.getenv("PATH").split(":", -1))
            : Stream.of(prefix + "/bin");
    Optional<Path> found =
        folders.flatMap(folder -> in(Path.of(folder), mpich).stream()).findFirst();
    if (found.isPresent()) {
      return new Mpirun(family, found.get());
    }
    String reason =
        "It needs the mpirun of %s on PATH, or its prefix in -D%s.".formatted(family, property);
    if (Boolean.getBoolean("ulysses4j.test.requireMpi")) {
      throw new AssertionError("ulysses4j.test.requireMpi forbids skipping this test. " + reason);
    }
    // Surefire counts skipped tests, but prints no reasons.
    System.err.println("Skipping a test: " + reason);
    return abort(reason);
  }

  /** Returns a job that runs the command once for each rank, on shared memory and loopback. */
  public ProcessBuilder job(int ranks, List<String> command) {
    var line = new ArrayList<>(List.of(program.toString(), "-n", String.valueOf(ranks)));
    line.addAll(
        family == MpiFamily.MPICH
            ? List.of("-localhost", "127.0.0.1")
            : List.of("--oversubscribe", "--bind-to", "none"));
    line.addAll(command);
    var job = new ProcessBuilder(line);
    job.environment()
        .putAll(
            Map.of(
                "OMPI_ALLOW_RUN_AS_ROOT", "1",
                "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1",
                "OMPI_MCA_pml", "ob1",
                "OMPI_MCA_btl", "self,vader",
                "UCX_TLS", "self,sm",
                "FI_TCP_IFACE", "lo",
                "FI_SOCKETS_IFACE", "lo",
                "NCCL_SOCKET_IFNAME", "lo"));
    return job;
  }

  /** Returns a job whose ranks run a class of this JVM's class path. */
  public ProcessBuilder javaJob(int ranks, Class<?> main, String... arguments) {
    var command =
        new ArrayList<>(
            List.of(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "-XX:TieredStopAtLevel=1",
                "-XX:+UseSerialGC",
                "-Xms128m",
                "-Xmx128m",
                "--enable-native-access=ALL-UNNAMED",
                "-cp",
                System.getProperty("java.class.path"),
                main.getName()));
    command.addAll(List.of(arguments));
    return job(ranks, command);
  }

  /** Runs a job to its end, and leaves none of its processes behind. */
  public static Result run(ProcessBuilder job) throws IOException, InterruptedException {
    Path log = Files.createTempFile("mpirun", ".log");
    Process launcher = job.redirectErrorStream(true).redirectOutput(log.toFile()).start();
    try {
      launcher.getOutputStream().close();
      if (!launcher.waitFor(JOB_SECONDS, SECONDS)) {
        throw new AssertionError("The job did not end. It printed:\n" + Files.readString(log));
      }
      return new Result(launcher.exitValue(), Files.readString(log));
    } finally {
      launcher.descendants().forEach(ProcessHandle::destroyForcibly);
      launcher.destroyForcibly();
      Files.delete(log);
    }
  }

  /**
   * Looks for a family's launcher in a folder. Debian installs both families in one folder, so the
   * family's own program name is tried first.
   */
  private static Optional<Path> in(Path folder, boolean mpich) {
    Stream<String> names =
        mpich
            ? Stream.of("mpiexec.hydra")
            : Files.exists(folder.resolve("ompi_info"))
                ? Stream.of("mpirun.openmpi", "mpirun")
                : Stream.empty();
    return names.map(folder::resolve).filter(Files::isExecutable).findFirst();
  }
}
