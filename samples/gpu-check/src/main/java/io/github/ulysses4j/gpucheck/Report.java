package io.github.ulysses4j.gpucheck;

import io.github.ulysses4j.gpucheck.process.Status;
import io.github.ulysses4j.gpucheck.suite.SuiteResult;
import io.github.ulysses4j.gpucheck.timing.Grid;
import io.github.ulysses4j.gpucheck.timing.Measurement;
import io.github.ulysses4j.gpucheck.timing.Point;
import io.github.ulysses4j.gpucheck.timing.PointResult;
import java.util.List;
import java.util.stream.Stream;

/**
 * The results so far. The components and the two public getters are the fields of report.json.
 *
 * @param complete whether the check ran to its end
 * @param allSteps the names of the bundle's steps, so that a reader can tell which did not run
 */
record Report(
    boolean complete,
    String revision,
    String started,
    long seconds,
    List<String> notes,
    Survey machine,
    List<String> allSteps,
    List<SuiteResult> suites,
    List<PointResult> timings,
    List<PointResult> tuning) {

  /** Returns the names of all timing points, so that a reader can tell which are missing. */
  public List<String> getGrid() {
    return Grid.all().stream().map(Point::name).toList();
  }

  /** Tells whether something ran, and nothing failed. */
  public boolean isPassed() {
    return complete
        && machine.problem().isEmpty()
        && statuses().noneMatch(Status::isFailure)
        && statuses().anyMatch(Status.PASSED::equals);
  }

  Stream<SuiteResult> failedSteps() {
    return suites.stream().filter(step -> step.status().isFailure());
  }

  String summary() {
    return "%s: %d tests passed, %d failed and %d were skipped; %d timings were taken and %d failed; in %d s."
        .formatted(
            verdict(),
            suites.stream().mapToInt(SuiteResult::passed).sum(),
            suites.stream().mapToInt(suite -> suite.failures().size()).sum(),
            suites.stream().mapToInt(SuiteResult::skippedCount).sum(),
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
    return Stream.concat(suites.stream().map(SuiteResult::status), ourTimings());
  }

  private Stream<Status> ourTimings() {
    return Stream.concat(timings.stream(), tuning.stream())
        .flatMap(point -> point.measurements().stream())
        .filter(Measurement::ours)
        .map(Measurement::status);
  }
}
