package io.github.ulysses4j.gpucheck;

import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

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
    page.timings(report.timings());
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
          figure(suite.seconds()));
    }
  }

  private void timings(List<Timings.Row> timings) {
    if (timings.isEmpty()) {
      return;
    }
    heading("TFLOP/s");
    text.append(Timings.PROBLEM).append(".\n\n");
    header("Kernel", "Head dim", "Result", "Forward", "Backward", "Detail");
    for (Timings.Row each : timings) {
      row(
          each.name(),
          each.dim(),
          each.status(),
          figure(each.forwardTflops()),
          figure(each.backwardTflops()),
          each.detail());
    }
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

  private static String figure(@Nullable Double value) {
    return value == null ? "" : "%.1f".formatted(value);
  }

  private static String oneLine(String words) {
    return words.strip().replaceAll("\\s+", " ");
  }
}
