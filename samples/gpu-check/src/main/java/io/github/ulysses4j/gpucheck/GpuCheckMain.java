package io.github.ulysses4j.gpucheck;

import static io.github.ulysses4j.gpucheck.SelectionOptions.require;

import io.github.ulysses4j.gpucheck.process.ChildProcesses;
import io.github.ulysses4j.gpucheck.timing.SpeedComparison;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Spec;

/** The entry point, which the bundle's {@code gpu-check} script starts. */
@Command(
    name = "gpu-check",
    description = "Tests ulysses4j on this machine's GPUs, times it, and writes a report.",
    sortOptions = false,
    footer = {"", "Exit status: 0 passed, 1 failed, 2 bad input."})
public final class GpuCheckMain implements Callable<Integer> {
  @Spec private CommandSpec spec;

  @Option(
      names = {"-o", "--output"},
      paramLabel = "FOLDER",
      description = "For the report and the archive of logs. Default: ${DEFAULT-VALUE}")
  private Path output = Path.of("gpu-check-report");

  @Mixin private SelectionOptions selection;

  @Option(
      names = "--list",
      description = "Prints the names of the steps, variants and points, and stops.")
  private boolean list;

  @Option(
      names = "--minutes",
      paramLabel = "N",
      description = "The time for the whole check. Default: " + TimeBudget.DEFAULT_MINUTES)
  private @Nullable Double minutes;

  @Option(
      names = "--limit",
      paramLabel = "SECONDS",
      description = "The time for each step and timing. Only --minutes then limits the whole.")
  private @Nullable Integer limit;

  @Option(
      names = "--python",
      paramLabel = "PROGRAM",
      description = "The Python with PyTorch and NVIDIA's packages. Default: ${DEFAULT-VALUE}")
  private String python = "python3";

  @Option(
      names = {"-h", "--help"},
      usageHelp = true,
      description = "Prints this.")
  boolean help;

  private GpuCheckMain() {}

  /** Runs the check, and exits with its status. */
  public static void main(String[] args) {
    Locale.setDefault(Locale.ROOT);
    System.exit(
        new CommandLine(new GpuCheckMain())
            .setExpandAtFiles(false)
            .setCaseInsensitiveEnumValuesAllowed(true)
            .execute(args));
  }

  @Override
  public Integer call() throws IOException, InterruptedException {
    TimeBudget budget;
    Path bundle = Path.of(System.getProperty("ulysses4j.bundle", "."));
    CheckPlan plan;
    try {
      budget = startBudget();
      if (list) {
        selection.names(bundle).forEach(System.out::println);
        return 0;
      }
      plan = selection.plan(bundle);
    } catch (IllegalArgumentException e) {
      throw badInput(String.valueOf(e.getMessage()));
    }

    CheckReport report;
    try (OutputFolder folder = openOutput();
        var children = new ChildProcesses(folder.logs)) {
      Runtime.getRuntime().addShutdownHook(new Thread(() -> closeAtExit(folder)));
      String revision = Files.readString(bundle.resolve("REVISION")).strip();
      var results = new ResultRecorder(revision, plan.allSteps(), folder, budget);
      if (selection.isPartial()) {
        String options = String.join(" ", spec.commandLine().getParseResult().originalArgs());
        results.note("The options chose a part of the check: " + options);
      }
      results.save(false);
      new CheckRunner(plan, children, budget, results).run(pythonFromAnyFolder(), bundle);
      report = results.save(true);
    }
    printEnd(report);
    return report.isPassed() ? 0 : 1;
  }

  private TimeBudget startBudget() {
    require(
        limit == null || limit >= 1, "--limit is " + limit + ", but must be at least 1 second.");
    require(
        minutes == null || (minutes >= 1 && minutes <= 1e5),
        "--minutes is " + minutes + ", but must be from 1 to 100000.");
    return new TimeBudget(
        System::nanoTime,
        minutes == null ? null : Duration.ofSeconds((long) (60 * minutes)),
        limit == null ? null : Duration.ofSeconds(limit));
  }

  private OutputFolder openOutput() {
    try {
      return new OutputFolder(output);
    } catch (IOException e) {
      throw badInput("Cannot write to " + output + " (" + e + "). Name another folder with -o.");
    }
  }

  /** Archives the logs after a signal too, since they show what the interrupted step was doing. */
  private static void closeAtExit(OutputFolder folder) {
    try {
      folder.close();
    } catch (IOException e) {
      System.err.println("gpu-check: cannot archive the logs in " + folder.logs + ": " + e);
    }
  }

  /** Repeats the failures and the speed comparison, for a reader who sees only the last lines. */
  private void printEnd(CheckReport report) {
    System.out.println();
    report.failedSteps().forEach(step -> System.out.println(step.summary()));
    for (var points : List.of(report.timings(), report.tuning())) {
      new SpeedComparison(points).reasons().forEach(System.out::println);
      new SpeedComparison(points).lines().forEach(System.out::println);
    }
    System.out.println(report.summary());
    System.out.println("Please send back report.md, report.json and logs.zip from " + output);
  }

  private String pythonFromAnyFolder() {
    return python.contains("/") ? Path.of(python).toAbsolutePath().toString() : python;
  }

  private ParameterException badInput(String message) {
    return new ParameterException(spec.commandLine(), message);
  }
}
