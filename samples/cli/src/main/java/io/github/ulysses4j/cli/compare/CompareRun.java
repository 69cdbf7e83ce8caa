package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.cli.attend.AttendPasses;
import io.github.ulysses4j.cli.console.BadInputException;
import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.console.ReportFiles;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.cli.ranks.RankRunner;
import io.github.ulysses4j.cli.ranks.Deployment;
import io.github.ulysses4j.cli.ranks.RankContext;
import io.github.ulysses4j.memory.Device;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;

/** One process's part of {@code compare}. The leader's prints the points, and writes the files. */
final class CompareRun {
  private final CommandEnvironment env;
  private final Comparison comparison;
  private final Optional<ReportFiles> files;
  private final boolean json;
  private final Progress progress;
  private final Set<String> told = new HashSet<>();

  /** Only the leader's process has files. */
  CompareRun(
      CommandEnvironment env, Sweep.Plan plan, Optional<ReportFiles> files, boolean json, Progress progress) {
    this.env = env;
    this.comparison = new Comparison(plan);
    this.files = files;
    this.json = json;
    this.progress = progress;
  }

  /** Measures the points of the crew's rank count. A failure still leaves those that ended. */
  void sweep(RankRunner runner) throws IOException {
    Deployment deployment = runner.deployment();
    try {
      Optional<Comparison.Platform> platform = runner.call(context -> describe(context, deployment));
      var sweep = new Sweep(comparison.plan(), runner, progress);
      sweep.prepare();
      platform.ifPresent(this::begin); // only now, so that a refusal is the one message
      sweep.measure(this::add);
    } catch (IOException | RuntimeException e) {
      writePartialReport(e);
      throw e;
    }
  }

  /** Writes the report. The other processes wait for that, since their exit could end the job. */
  void finish(RankRunner runner) throws IOException {
    var _ =
        runner.call(
            context -> {
              context.onLeader(() -> write(files.orElseThrow()));
              return Optional.empty();
            });
    files.ifPresent(this::conclude);
  }

  private Optional<Comparison.Platform> describe(RankContext context, Deployment deployment) {
    Device device = context.world().device();
    String kernel =
        context.failTogether(
            () ->
                BadInputException.blaming(
                    AttendPasses.JAVA_OPTIONS, () -> env.kernels().apply(device, _ -> {}).name()));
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
      env.out()
          .println(comparison.json().with("page", written.page()).with("csv", written.dataFile()));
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
