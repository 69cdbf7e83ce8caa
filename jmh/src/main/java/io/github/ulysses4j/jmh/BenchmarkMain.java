package io.github.ulysses4j.jmh;

import io.github.ulysses4j.jmh.gpu.GpuAvailability;
import io.github.ulysses4j.jmh.report.BenchmarkReport;
import io.github.ulysses4j.jmh.report.Timing;
import io.github.ulysses4j.jmh.support.CCompiler;
import java.io.IOException;
import org.openjdk.jmh.runner.NoBenchmarksException;
import org.openjdk.jmh.runner.Runner;
import org.openjdk.jmh.runner.RunnerException;
import org.openjdk.jmh.runner.format.OutputFormatFactory;
import org.openjdk.jmh.runner.options.CommandLineOptionException;
import org.openjdk.jmh.runner.options.CommandLineOptions;
import org.openjdk.jmh.runner.options.Options;
import org.openjdk.jmh.runner.options.OptionsBuilder;
import org.openjdk.jmh.runner.options.VerboseMode;

/**
 * Runs the benchmarks that JMH's arguments select, all by default. JMH's progress goes to standard
 * error, and the tables of ratios to standard output.
 *
 * <pre>
 * ./ulysses bench
 * ./ulysses bench Kernel -p dtype=BF16 -p seq=16K -f 3
 * ULYSSES_JAVA_OPTS=-Dulysses4j.threads=1 ./ulysses bench Strategy
 * </pre>
 */
public final class BenchmarkMain {
  private BenchmarkMain() {}

  /** Exits with 1 if a benchmark or its check fails, and with 2 for bad arguments. */
  public static void main(String[] args) throws IOException {
    try {
      var given = new CommandLineOptions(args);
      if (onlyListsOrHelps(given)) {
        org.openjdk.jmh.Main.main(args);
        return;
      }
      String tables = BenchmarkReport.render(Timing.of(runnerFor(given).run()));
      System.out.println(BenchmarkReport.describeHost());
      System.out.println("Each figure is the best iteration's.");
      System.out.print(tables);
    } catch (CommandLineOptionException e) {
      exit(2, e.getMessage() + ". For the options, pass -h.");
    } catch (NoBenchmarksException e) {
      exit(2, "No benchmark matches. For their names, pass -l.");
    } catch (RunnerException e) {
      exit(1, String.valueOf(e.getMessage()));
    }
  }

  private static boolean onlyListsOrHelps(CommandLineOptions given) {
    return given.shouldHelp()
        || given.shouldList()
        || given.shouldListWithParams()
        || given.shouldListProfilers()
        || given.shouldListResultFormats();
  }

  private static Runner runnerFor(Options given) {
    var builder =
        new OptionsBuilder()
            .parent(given)
            .shouldFailOnError(given.shouldFailOnError().orElse(true));
    GpuAvailability.skipped()
        .forEach(
            (prefix, reason) -> {
              builder.exclude("\\." + prefix);
              System.err.printf("ulysses bench: skipping the %s benchmarks. %s%n", prefix, reason);
            });
    if (!given.getParameter("gpus").hasValue() && GpuAvailability.reasonAgainstNccl().isPresent()) {
      builder.param("gpus", "ONE"); // of GpuUlyssesBenchmark
    }
    if (!given.getParameter("mpirun").hasValue() && CCompiler.find("mpirun").isEmpty()) {
      builder.exclude("\\.MpiBenchmark");
      System.err.println(
          "ulysses bench: skipping the Mpi benchmarks. Put mpirun on PATH, or pass -p mpirun=FILE.");
    }
    if (CCompiler.find("cc").isEmpty()) {
      builder.exclude("\\.DowncallBenchmark\\.jni");
      System.err.println("ulysses bench: skipping the JNI call. Put a C compiler, cc, on PATH.");
    }
    Options options = builder.build();
    if (given.getOutput().hasValue()) {
      return new Runner(options);
    }
    VerboseMode verbosity = given.verbosity().orElse(VerboseMode.NORMAL);
    return new Runner(options, OutputFormatFactory.createFormatInstance(System.err, verbosity));
  }

  private static void exit(int status, String message) {
    System.err.println("ulysses bench: " + message);
    System.exit(status);
  }
}
