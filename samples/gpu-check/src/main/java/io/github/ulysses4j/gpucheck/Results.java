package io.github.ulysses4j.gpucheck;

import io.github.ulysses4j.gpucheck.suite.SuiteResult;
import io.github.ulysses4j.gpucheck.timing.PointResult;
import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;

/**
 * Prints and saves each result as it comes, so that a run that is cut short leaves a report.
 * Thread-safe.
 */
final class Results {
  private static final Duration BETWEEN_ARCHIVES = Duration.ofSeconds(20);

  private final Instant started = Instant.now().truncatedTo(ChronoUnit.SECONDS);
  private final String revision;
  private final List<String> allSteps;
  private final OutputFolder output;
  private final Budget budget;
  private final List<SuiteResult> suites = new ArrayList<>();
  private final List<PointResult> timings = new ArrayList<>();
  private final List<PointResult> tuning = new ArrayList<>();
  private final Set<String> notes = new LinkedHashSet<>();
  private Survey survey = Survey.failed("The machine has not been surveyed yet.");
  private Duration nextArchive = Duration.ZERO;

  Results(String revision, List<String> allSteps, OutputFolder output, Budget budget) {
    this.revision = revision;
    this.allSteps = allSteps;
    this.output = output;
    this.budget = budget;
  }

  synchronized void note(String note) {
    notes.add(note);
  }

  synchronized void surveyed(Survey machine) throws IOException {
    survey = machine;
    machine.lines().forEach(System.out::println);
    save(false);
  }

  synchronized SuiteResult add(SuiteResult result) throws IOException {
    System.out.println(result.summary());
    suites.add(result);
    save(false);
    return result;
  }

  synchronized void addTiming(PointResult result) throws IOException {
    add(timings, result);
  }

  synchronized void addTuning(PointResult result) throws IOException {
    add(tuning, result);
  }

  private void add(List<PointResult> list, PointResult result) throws IOException {
    System.out.println(result.summary());
    list.add(result);
    save(false);
  }

  /** Rewrites the report. Also rewrites logs.zip at the end, and otherwise at most every 20 s. */
  synchronized Report save(boolean complete) throws IOException {
    var report =
        new Report(
            complete,
            revision,
            started.toString(),
            budget.elapsed().toSeconds(),
            List.copyOf(notes),
            survey,
            allSteps,
            List.copyOf(suites),
            List.copyOf(timings),
            List.copyOf(tuning));
    output.save(report);
    if (complete || budget.elapsed().compareTo(nextArchive) >= 0) {
      output.archiveLogs();
      nextArchive = budget.elapsed().plus(BETWEEN_ARCHIVES);
    }
    return report;
  }
}
