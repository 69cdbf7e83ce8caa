package io.github.ulysses4j.gpucheck;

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
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Spec;

/** The entry point, for the bundle's {@code gpu-check} script alone. */
@Command(
    name = "gpu-check",
    description = "Tests ulysses4j on this machine's GPUs, times it, and writes a report.",
    sortOptions = false,
    footer = {"", "Exit status: 0 passed, 1 failed, 2 bad input."})
public final class Main implements Callable<Integer> {
  private static final String TIMINGS = "timings";

  @Spec private CommandSpec spec;

  @Option(
      names = {"-o", "--output"},
      paramLabel = "FOLDER",
      description = "For the reports and logs. Default: ${DEFAULT-VALUE}")
  private Path output = Path.of("gpu-check-report");

  @Option(
      names = "--only",
      split = ",",
      paramLabel = "NAME",
      description = "Runs only the suites whose names contain one of these.")
  private @Nullable List<String> only;

  @Option(
      names = "--tune",
      description = "Times each Hopper tiling and the Ampere kernels, and runs no suite.")
  private boolean tune;

  @Option(names = "--list", description = "Prints the names of the suites, and stops.")
  private boolean list;

  @Option(
      names = "--limit",
      paramLabel = "SECONDS",
      description = "The time for each suite, in place of 8 minutes for all.")
  private @Nullable Integer limit;

  @Option(
      names = "--jobs",
      paramLabel = "N",
      description = "The suites to run at once. Default here: ${DEFAULT-VALUE}")
  private int jobs = Math.clamp(Runtime.getRuntime().availableProcessors() / 4, 1, 4);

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

  private Main() {}

  /** Runs the check, and exits with its status. */
  public static void main(String[] args) {
    Locale.setDefault(Locale.ROOT);
    System.exit(new CommandLine(new Main()).setExpandAtFiles(false).execute(args));
  }

  @Override
  public Integer call() throws IOException, InterruptedException {
    if (jobs < 1) {
      throw badInput("--jobs is " + jobs + ", but must be at least 1.");
    }
    if (limit != null && limit < 1) {
      throw badInput("--limit is " + limit + ", but must be at least 1 second.");
    }
    if (tune && only != null) {
      throw badInput("--tune runs no suite, so it cannot go with --only. Leave one out.");
    }
    if (tune) {
      only = List.of(TIMINGS);
    }
    var budget = new Budget(System::nanoTime, limit == null ? null : Duration.ofSeconds(limit));
    Path bundle = Path.of(System.getProperty("ulysses4j.bundle", "."));
    List<Suite> all = Suite.inBundle(bundle);
    if (list) {
      all.forEach(suite -> System.out.println(suite.name()));
      System.out.println(TIMINGS);
      return 0;
    }
    for (String part : only == null ? List.<String>of() : only) {
      if (!matches(TIMINGS, part) && all.stream().noneMatch(each -> matches(each.name(), part))) {
        throw badInput("No suite has '" + part + "' in its name. --list prints the names.");
      }
    }
    List<Suite> chosen = all.stream().filter(suite -> isChosen(suite.name())).toList();

    Report report;
    try (var children = new Children(makeLogFolder())) {
      var check = new Check(bundle, output, children, budget, pythonFromAnyFolder());
      report = check.run(chosen, chosen.size() < all.size(), jobs, isChosen(TIMINGS), tune);
    }
    System.out.println(report.summary());
    System.out.println("Please send back report.md and report.json from " + output);
    return report.passed() ? 0 : 1;
  }

  private Path makeLogFolder() {
    try {
      return Files.createDirectories(output.toAbsolutePath().resolve("logs"));
    } catch (IOException e) {
      throw badInput("Cannot write to " + output + " (" + e + "). Name another folder with -o.");
    }
  }

  private String pythonFromAnyFolder() {
    return python.contains("/") ? Path.of(python).toAbsolutePath().toString() : python;
  }

  private boolean isChosen(String name) {
    return only == null || only.stream().anyMatch(part -> matches(name, part));
  }

  private static boolean matches(String name, String part) {
    return name.toLowerCase(Locale.ROOT).contains(part.toLowerCase(Locale.ROOT));
  }

  private ParameterException badInput(String message) {
    return new ParameterException(spec.commandLine(), message);
  }
}
