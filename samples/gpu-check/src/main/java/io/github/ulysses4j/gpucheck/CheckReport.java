package io.github.ulysses4j.gpucheck;

import io.github.ulysses4j.gpucheck.process.Status;
import io.github.ulysses4j.gpucheck.step.StepResult;
import io.github.ulysses4j.gpucheck.timing.Measurement;
import io.github.ulysses4j.gpucheck.timing.PointTimings;
import io.github.ulysses4j.gpucheck.timing.TimingGrid;
import io.github.ulysses4j.gpucheck.timing.TimingPoint;
import java.util.List;
import java.util.stream.Stream;

/**
 * The results so far. The components and the two public getters are the fields of report.json.
 *
 * @param complete whether the check ran to its end
 * @param allSteps the names of the bundle's steps, so that a reader can tell which did not run
 */
record CheckReport(
    boolean complete,
    String revision,
    String started,
    long seconds,
    List<String> notes,
    MachineSurvey machine,
    List<String> allSteps,
    List<StepResult> suites,
    List<PointTimings> timings,
    List<PointTimings> tuning) {

  /** Returns the names of all timing points, so that a reader can tell which are missing. */
  public List<String> getGrid() {
    return TimingGrid.all().stream().map(TimingPoint::name).toList();
  }

  /** Tells whether something ran, and nothing failed. */
  public boolean isPassed() {
    return complete
        && machine.problem().isEmpty()
        && statuses().noneMatch(Status::isFailure)
        && statuses().anyMatch(Status.PASSED::equals);
  }

  Stream<StepResult> failedSteps() {
    return suites.stream().filter(step -> step.status().isFailure());
  }

  String summary() {
    return "%s: %d tests passed, %d failed and %d were skipped; %d timings were taken and %d failed; in %d s."
        .formatted(
            verdict(),
            suites.stream().mapToInt(StepResult::passed).sum(),
            suites.stream().mapToInt(suite -> suite.failures().size()).sum(),
            suites.stream().mapToInt(StepResult::skippedCount).sum(),
            ourTimings().filter(Status.PASSED::equals).count(),
            ourTimings().filter(Status::isFailure).count(),
            seconds);
  }

  private String verdict() {
    if (!complete) {
      return "UNFINISHED";
    }
    if (machine.problem().isEmpty() && statuses().allMatch(Status.SKIPPED::equals)) {
      return "NOTHING RAN";
    }
    return isPassed() ? "PASSED" : "FAILED";
  }

  private Stream<Status> statuses() {
    return Stream.concat(suites.stream().map(StepResult::status), ourTimings());
  }

  private Stream<Status> ourTimings() {
    return Stream.concat(timings.stream(), tuning.stream())
        .flatMap(point -> point.measurements().stream())
        .filter(Measurement::ours)
        .map(Measurement::status);
  }
}
