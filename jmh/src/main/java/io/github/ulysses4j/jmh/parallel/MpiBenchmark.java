package io.github.ulysses4j.jmh.parallel;

import io.github.ulysses4j.jmh.support.CCompiler;
import io.github.ulysses4j.jmh.support.SizeParam;
import io.github.ulysses4j.jmh.support.TimedBenchmark;
import io.github.ulysses4j.jmh.support.WrongResultException;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Fork;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.OperationsPerInvocation;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.annotations.Warmup;

/**
 * An all-to-all between processes, from Java and by {@code MPI_Alltoall} from C. Each side is an
 * MPI job that waits for commands on its standard input, so both have the same overhead to start.
 */
@OperationsPerInvocation(MpiBenchmark.CALLS)
@Fork(2)
@Warmup(iterations = 5, time = 1)
@Measurement(iterations = 8, time = 1)
public class MpiBenchmark extends TimedBenchmark {
  static final int CALLS = 8;

  @Benchmark
  public void fromJava(JavaJob job) throws IOException {
    job.command('r');
  }

  @Benchmark
  public void fromC(CJob job) throws IOException {
    job.command('r');
  }

  /** A running job. See {@link MpiAllToAllRank} for its commands. */
  @State(Scope.Thread)
  public abstract static class Job {
    /** The MPI launcher. Its {@code mpicc} must be in the same folder. */
    @Param("mpirun")
    public String mpirun;

    @Param("2")
    public int processes;

    /** The size of a rank's send buffer. */
    @Param("256M")
    public String bytes;

    private Process launcher;

    /** Returns the command that starts one rank, without its arguments. */
    abstract List<String> program() throws IOException, InterruptedException;

    @Setup
    public void setUp() throws IOException, InterruptedException {
      var line = new ArrayList<>(List.of(mpirun, "-n", "" + processes, "--bind-to", "none"));
      line.addAll(program());
      line.addAll(
          List.of("" + Math.max(1, SizeParam.parse(bytes) / Long.BYTES / processes), "" + CALLS));
      var job = new ProcessBuilder(line).redirectError(ProcessBuilder.Redirect.INHERIT);
      Map.of(
              "OMPI_ALLOW_RUN_AS_ROOT", "1",
              "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1",
              "OMPI_MCA_btl", "^tcp",
              "OMPI_MCA_rmaps_base_oversubscribe", "1",
              "PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe")
          .forEach(job.environment()::putIfAbsent);
      launcher = job.start();
      try {
        command('r');
        command('c');
      } catch (IOException | RuntimeException e) {
        launcher.destroy();
        throw e;
      }
    }

    /** Checks what the timed calls delivered. */
    @TearDown
    public void tearDown() throws IOException, InterruptedException {
      try (var input = launcher.getOutputStream()) {
        command('c');
        input.write('q');
      } finally {
        if (!launcher.waitFor(1, TimeUnit.MINUTES)) {
          launcher.destroy();
        }
      }
    }

    void command(char letter) throws IOException {
      launcher.getOutputStream().write(letter);
      launcher.getOutputStream().flush();
      String answer = launcher.inputReader().readLine();
      while (answer != null && !answer.startsWith("wrong ")) {
        System.err.println(answer);
        answer = launcher.inputReader().readLine();
      }
      if (answer == null) {
        throw new IOException(
            "The job under %s ended early. Its messages are above.".formatted(mpirun));
      }
      long wrong = Long.parseLong(answer.substring("wrong ".length()));
      if (wrong != 0) {
        throw new WrongResultException("The number of wrong words", wrong, 0);
      }
    }
  }

  /** Ranks that call {@code Communicator.allToAll}. */
  public static class JavaJob extends Job {
    @Override
    List<String> program() {
      return List.of(
          Path.of(System.getProperty("java.home"), "bin", "java").toString(),
          "--enable-native-access=ALL-UNNAMED",
          "-cp",
          System.getProperty("java.class.path"),
          MpiAllToAllRank.class.getName());
    }
  }

  /** Ranks that call {@code MPI_Alltoall}. */
  public static class CJob extends Job {
    @Override
    List<String> program() throws IOException, InterruptedException {
      String name = mpirun.replaceFirst("mpi(run|exec)([^/]*)$", "mpicc$2");
      Path mpicc =
          CCompiler.find(name)
              .orElseThrow(
                  () ->
                      new IOException(name + " is not there. Install MPI's development package."));
      String runPath = "-Wl,-rpath," + mpicc.resolveSibling("../lib").normalize();
      Path program = CCompiler.compile(mpicc.toString(), "alltoall.c", runPath);
      return List.of(program.toString());
    }
  }
}
