package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.JsonOutput;
import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.console.ReportFiles;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.cli.ranks.Deployment;
import io.github.ulysses4j.cli.ranks.RankContext;
import io.github.ulysses4j.cli.ranks.RankRunner;
import io.github.ulysses4j.memory.Device;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;

/** One process's part of {@code compare}. The leader's process prints and writes the results. */
final class CompareRun {
  private final CommandEnvironment env;
  private final Comparison comparison;
  private final Optional<ReportFiles> files;
  private final boolean json;
  private final Progress progress;
  private final Set<String> told = new HashSet<>();

  /** {@code files} is present only in the leader's process. */
  CompareRun(
      CommandEnvironment env,
      Sweep.Plan plan,
      Optional<ReportFiles> files,
      boolean json,
      Progress progress) {
    this.env = env;
    this.comparison = new Comparison(plan);
    this.files = files;
    this.json = json;
    this.progress = progress;
  }

  /** Measures the points of one rank count. After a failure, the finished points are written. */
  void sweep(RankRunner runner) throws IOException {
    Deployment deployment = runner.deployment();
    try {
      Optional<Comparison.Platform> platform =
          runner.call(context -> describe(context, deployment));
      var sweep = new Sweep(comparison.plan(), runner, progress);
      sweep.prepare();
      // Printed after all checks, so that a refusal is the only message.
      platform.ifPresent(this::begin);
      sweep.measure(this::add);
    } catch (IOException | RuntimeException e) {
      writePartialReport(e);
      throw e;
    }
  }

  /** Writes the report. The other processes wait, since a launcher may end the job if one exits. */
  void finish(RankRunner runner) throws IOException {
    runner.run(context -> context.onLeader(() -> write(files.orElseThrow())));
    files.ifPresent(this::conclude);
  }

  private Optional<Comparison.Platform> describe(RankContext context, Deployment deployment) {
    Device device = context.world().device();
    String kernel = context.failTogether(() -> context.newKernel(_ -> {}).name());
    String processor =
        deployment.isCuda()
            ? String.join(", ", deployment.gpuNames().stream().distinct().toList())
            : env.system().processorName();
    return Optional.of(
            new Comparison.Platform(deployment, processor, kernel, device.workers().threads()))
        .filter(_ -> context.isLeader());
  }

  private void begin(Comparison.Platform platform) {
    progress.printAside(
        () -> platform.deployment().notices().stream().filter(told::add).forEach(env::tell));
    if (comparison.platforms().isEmpty()) {
      print(ComparisonTable.opening(comparison.plan()));
    }
    comparison.add(platform);
    print(ComparisonTable.heading(platform, comparison.plan().predicts()));
  }

  private void add(Sweep.MeasuredPoint measuredPoint) {
    comparison.add(measuredPoint);
    print(List.of(ComparisonTable.row(measuredPoint.result())));
  }

  private void write(ReportFiles to) {
    progress.begin("writing", 0);
    try {
      to.write(ComparisonPage.of(comparison), ComparisonCsv.of(comparison));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private void writePartialReport(Exception failure) {
    int done = comparison.results().size();
    if (files.isEmpty() || done == 0) {
      return;
    }
    try {
      write(files.get());
      String notice =
          "The sweep failed after %d of %s. Those are in %s."
              .formatted(done, Text.count(comparison.plan().points(), "point"), files.get().page());
      progress.printAside(() -> env.tell(notice));
    } catch (RuntimeException e) {
      failure.addSuppressed(e);
    }
  }

  private void conclude(ReportFiles written) {
    progress.close();
    if (json) {
      var report = comparison.json();
      report.put("page", written.page().toString());
      report.put("csv", written.dataFile().toString());
      env.out().println(JsonOutput.format(report));
      return;
    }
    print(List.of(""));
    print(ComparisonTable.reasons(comparison.results()));
    print(
        List.of(
            Text.row("Page", Text.oneLine(written.page().toString())),
            Text.row("CSV", Text.oneLine(written.dataFile().toString()))));
  }

  private void print(List<String> lines) {
    if (!json) {
      progress.printAside(() -> lines.forEach(env.out()::println));
    }
  }
}
