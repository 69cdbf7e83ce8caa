package io.github.ulysses4j.gpucheck;

import io.github.ulysses4j.gpucheck.step.StepResult;
import io.github.ulysses4j.gpucheck.timing.PointTimings;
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
final class ResultRecorder {
  private static final Duration BETWEEN_ARCHIVES = Duration.ofSeconds(20);

  private final Instant started = Instant.now().truncatedTo(ChronoUnit.SECONDS);
  private final String revision;
  private final List<String> allSteps;
  private final OutputFolder output;
  private final TimeBudget budget;
  private final List<StepResult> suites = new ArrayList<>();
  private final List<PointTimings> timings = new ArrayList<>();
  private final List<PointTimings> tuning = new ArrayList<>();
  private final Set<String> notes = new LinkedHashSet<>();
  private MachineSurvey survey = MachineSurvey.failed("The machine has not been surveyed yet.");
  private Duration nextArchive = Duration.ZERO;

  ResultRecorder(String revision, List<String> allSteps, OutputFolder output, TimeBudget budget) {
    this.revision = revision;
    this.allSteps = allSteps;
    this.output = output;
    this.budget = budget;
  }

  synchronized void note(String note) {
    notes.add(note);
  }

  synchronized void surveyed(MachineSurvey machine) throws IOException {
    survey = machine;
    machine.lines().forEach(System.out::println);
    save(false);
  }

  synchronized StepResult add(StepResult result) throws IOException {
    System.out.println(result.summary());
    suites.add(result);
    save(false);
    return result;
  }

  synchronized void addTiming(PointTimings result) throws IOException {
    add(timings, result);
  }

  synchronized void addTuning(PointTimings result) throws IOException {
    add(tuning, result);
  }

  private void add(List<PointTimings> list, PointTimings result) throws IOException {
    System.out.println(result.summary());
    list.add(result);
    save(false);
  }

  /** Rewrites the report. Also rewrites logs.zip at the end, and otherwise at most every 20 s. */
  synchronized CheckReport save(boolean complete) throws IOException {
    var report =
        new CheckReport(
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
