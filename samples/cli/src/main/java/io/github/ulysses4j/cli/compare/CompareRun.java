package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.cli.attend.RankRun;
import io.github.ulysses4j.cli.console.BadInputException;
import io.github.ulysses4j.cli.console.Host;
import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.console.ReportFiles;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.cli.ranks.Crew;
import io.github.ulysses4j.cli.ranks.Deployment;
import io.github.ulysses4j.cli.ranks.Team;
import io.github.ulysses4j.memory.Device;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;

/** One process's part of {@code compare}. The leader's prints the points, and writes the files. */
final class CompareRun {
  private final Host host;
  private final Comparison comparison;
  private final Optional<ReportFiles> files;
  private final boolean json;
  private final Progress progress;
  private final Set<String> told = new HashSet<>();

  /** Only the leader's process has files. */
  CompareRun(
      Host host, Sweep.Plan plan, Optional<ReportFiles> files, boolean json, Progress progress) {
    this.host = host;
    this.comparison = new Comparison(plan);
    this.files = files;
    this.json = json;
    this.progress = progress;
  }

  /** Measures the points of the crew's rank count. A failure still leaves those that ended. */
  void sweep(Crew crew) throws IOException {
    Deployment deployment = crew.deployment();
    try {
      Optional<Comparison.Setting> setting = crew.call(team -> describe(team, deployment));
      var sweep = new Sweep(comparison.plan(), crew, progress);
      sweep.prepare();
      setting.ifPresent(this::begin); // only now, so that a refusal is the one message
      sweep.measure(this::add);
    } catch (IOException | RuntimeException e) {
      salvage(e);
      throw e;
    }
  }

  /** Writes the report. The other processes wait for that, since their exit could end the job. */
  void finish(Crew crew) throws IOException {
    var _ =
        crew.call(
            team -> {
              team.onLeader(() -> write(files.orElseThrow()));
              return Optional.empty();
            });
    files.ifPresent(this::conclude);
  }

  private Optional<Comparison.Setting> describe(Team team, Deployment deployment) {
    Device device = team.world().device();
    String kernel =
        team.together(
            () ->
                BadInputException.blaming(
                    RankRun.JAVA_OPTIONS, () -> host.kernels().apply(device, _ -> {}).name()));
    String processor =
        deployment.isCuda()
            ? String.join(", ", deployment.gpuNames().stream().distinct().toList())
            : host.machine().processorName();
    return Optional.of(
            new Comparison.Setting(deployment, processor, kernel, device.workers().threads()))
        .filter(_ -> team.isLeader());
  }

  private void begin(Comparison.Setting setting) {
    progress.aside(
        () -> setting.deployment().notices().stream().filter(told::add).forEach(host::tell));
    if (comparison.settings().isEmpty()) {
      print(ComparisonTable.opening(comparison.plan()));
    }
    comparison.add(setting);
    print(ComparisonTable.heading(setting, comparison.plan().predicts()));
  }

  private void add(Sweep.Finding finding) {
    comparison.add(finding);
    print(List.of(ComparisonTable.row(finding.result())));
  }

  private void write(ReportFiles to) {
    progress.begin("writing", 0);
    try {
      to.write(ComparisonPage.of(comparison), ComparisonCsv.of(comparison));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private void salvage(Exception failure) {
    int done = comparison.results().size();
    if (files.isEmpty() || done == 0) {
      return;
    }
    try {
      write(files.get());
      String notice =
          "The sweep failed after %d of %s. Those are in %s."
              .formatted(done, Text.count(comparison.plan().points(), "point"), files.get().page());
      progress.aside(() -> host.tell(notice));
    } catch (RuntimeException e) {
      failure.addSuppressed(e);
    }
  }

  private void conclude(ReportFiles written) {
    progress.close();
    if (json) {
      host.out()
          .println(comparison.json().with("page", written.page()).with("csv", written.figures()));
      return;
    }
    print(List.of(""));
    print(ComparisonTable.reasons(comparison.results()));
    print(
        List.of(
            Text.row("Page", Text.oneLine(written.page().toString())),
            Text.row("CSV", Text.oneLine(written.figures().toString()))));
  }

  private void print(List<String> lines) {
    if (!json) {
      progress.aside(() -> lines.forEach(host.out()::println));
    }
  }
}
