package io.github.ulysses4j.gpucheck;

import io.github.ulysses4j.gpucheck.suite.SuiteResult;
import io.github.ulysses4j.gpucheck.timing.PointResult;
import io.github.ulysses4j.gpucheck.timing.Standings;
import java.util.List;
import java.util.stream.Stream;

/** Writes a report for people. The JSON has the failures and logs that it leaves out. */
final class Markdown {
  private static final int FAILURES_OF_A_SUITE = 5;

  private final StringBuilder text = new StringBuilder();

  private Markdown() {}

  static String of(Report report) {
    var page = new Markdown();
    page.text.append("# ulysses4j GPU check\n\n**%s**\n\n".formatted(report.summary()));
    page.item("Revision " + report.revision() + ", started " + report.started());
    report.notes().forEach(page::item);
    page.heading("Machine");
    report.machine().lines().forEach(page::item);
    page.suites(report.suites());
    page.commands(report.suites());
    page.timings("Timings", report.timings());
    page.timings("Tuning", report.tuning());
    page.skips(report.suites());
    report.suites().stream().filter(suite -> suite.status().isFailure()).forEach(page::failures);
    return page.text.toString();
  }

  private void suites(List<SuiteResult> suites) {
    if (suites.isEmpty()) {
      return;
    }
    heading("Suites");
    header("Suite", "Result", "Passed", "Failed", "Skipped", "Seconds");
    for (SuiteResult suite : suites) {
      row(
          suite.name(),
          suite.status(),
          suite.passed(),
          suite.failures().size(),
          suite.skippedCount(),
          "%.1f".formatted(suite.seconds()));
    }
  }

  private void commands(List<SuiteResult> suites) {
    if (suites.stream().anyMatch(suite -> suite.figures() != null)) {
      heading("Commands");
      suites.stream()
          .filter(suite -> suite.figures() != null)
          .forEach(suite -> item(suite.name() + ": `" + suite.figures() + "`"));
    }
  }

  private void timings(String title, List<PointResult> points) {
    if (points.isEmpty()) {
      return;
    }
    var standings = new Standings(points);
    heading(title);
    standings.lines().forEach(this::item);
    text.append("\nEach cell has the median time, the rate, and the range of the samples.\n\n");
    List<String> names = standings.contestants();
    header(Stream.concat(Stream.of("Point"), names.stream()).toArray(String[]::new));
    for (PointResult point : points) {
      Stream<String> cells =
          names.stream()
              .map(name -> point.of(name).map(each -> Standings.cell(point, each)).orElse(""));
      row(Stream.concat(Stream.of(point.name()), cells).toArray());
    }
    text.append('\n');
    standings.reasons().forEach(this::item);
  }

  private void skips(List<SuiteResult> suites) {
    if (suites.stream().allMatch(suite -> suite.skipped().isEmpty())) {
      return;
    }
    heading("Skipped");
    header("Suite", "Tests or classes", "Reason");
    for (SuiteResult suite : suites) {
      suite.skipped().forEach((reason, count) -> row(suite.name(), count, reason));
    }
  }

  private void failures(SuiteResult suite) {
    heading(suite.status() + ": " + suite.name());
    List<SuiteResult.Failure> failures = suite.failures();
    for (SuiteResult.Failure each : failures.stream().limit(FAILURES_OF_A_SUITE).toList()) {
      text.append(oneLine(each.test())).append("\n\n").append(each.message().indent(4));
      text.append('\n');
    }
    if (failures.size() > FAILURES_OF_A_SUITE) {
      text.append("report.json has %d more.\n".formatted(failures.size() - FAILURES_OF_A_SUITE));
    }
  }

  private void heading(String title) {
    text.append("\n## ").append(title).append("\n\n");
  }

  private void item(String line) {
    text.append("- ").append(oneLine(line)).append('\n');
  }

  private void header(String... titles) {
    row((Object[]) titles);
    text.append("|---".repeat(titles.length)).append("|\n");
  }

  private void row(Object... cells) {
    Stream.of(cells)
        .map(cell -> oneLine(cell.toString()).replace("|", "\\|"))
        .forEach(cell -> text.append("| ").append(cell).append(' '));
    text.append("|\n");
  }

  private static String oneLine(String words) {
    return words.strip().replaceAll("\\s+", " ");
  }
}
