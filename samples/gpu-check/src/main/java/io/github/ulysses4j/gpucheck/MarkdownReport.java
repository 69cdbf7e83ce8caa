package io.github.ulysses4j.gpucheck;

import io.github.ulysses4j.gpucheck.process.ChildJson;
import io.github.ulysses4j.gpucheck.step.StepResult;
import io.github.ulysses4j.gpucheck.timing.PointTimings;
import io.github.ulysses4j.gpucheck.timing.SpeedComparison;
import java.io.IOException;
import java.util.List;
import java.util.stream.Stream;

/** Formats report.md. It shows at most five failures per step and no logs; report.json has all. */
final class MarkdownReport {
  private static final int MAX_FAILURES_SHOWN = 5;

  private final StringBuilder text = new StringBuilder();

  private MarkdownReport() {}

  static String of(CheckReport report) throws IOException {
    var page = new MarkdownReport();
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
    report.failedSteps().forEach(page::failures);
    return page.text.toString();
  }

  private void suites(List<StepResult> suites) {
    if (suites.isEmpty()) {
      return;
    }
    heading("Suites");
    header("Suite", "Result", "Passed", "Failed", "Skipped", "Seconds");
    for (StepResult suite : suites) {
      String seconds = "%.1f".formatted(suite.seconds());
      int failed = suite.failures().size();
      row(suite.name(), suite.status(), suite.passed(), failed, suite.skippedCount(), seconds);
    }
  }

  private void commands(List<StepResult> suites) throws IOException {
    List<StepResult> commands = suites.stream().filter(suite -> suite.figures() != null).toList();
    if (!commands.isEmpty()) {
      heading("Commands");
    }
    for (StepResult command : commands) {
      item(command.name() + ": `" + ChildJson.MAPPER.asString(command.figures()) + "`");
    }
  }

  private void timings(String title, List<PointTimings> points) {
    if (points.isEmpty()) {
      return;
    }
    var comparison = new SpeedComparison(points);
    heading(title);
    comparison.lines().forEach(this::item);
    text.append("\nEach cell has the median time, the rate, and the range of the samples.\n\n");
    List<String> names = comparison.implementations();
    header(Stream.concat(Stream.of("Point"), names.stream()).toArray(String[]::new));
    for (PointTimings point : points) {
      Stream<String> cells = names.stream().map(point::describe);
      row(Stream.concat(Stream.of(point.name()), cells).toArray());
    }
    text.append('\n');
    comparison.reasons().forEach(this::item);
  }

  private void skips(List<StepResult> suites) {
    if (suites.stream().allMatch(suite -> suite.skipped().isEmpty())) {
      return;
    }
    heading("Skipped");
    header("Suite", "Tests or classes", "Reason");
    for (StepResult suite : suites) {
      suite.skipped().forEach((reason, count) -> row(suite.name(), count, reason));
    }
  }

  private void failures(StepResult suite) {
    heading(suite.status() + ": " + suite.name());
    List<StepResult.Failure> failures = suite.failures();
    for (StepResult.Failure each : failures.stream().limit(MAX_FAILURES_SHOWN).toList()) {
      text.append(oneLine(each.test())).append("\n\n").append(each.message().indent(4));
      text.append('\n');
    }
    if (failures.size() > MAX_FAILURES_SHOWN) {
      text.append("report.json has %d more.\n".formatted(failures.size() - MAX_FAILURES_SHOWN));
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
