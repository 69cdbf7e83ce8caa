package io.github.ulysses4j.gpucheck.step;

import io.github.ulysses4j.gpucheck.process.ProcessResult;
import io.github.ulysses4j.gpucheck.process.Status;
import io.github.ulysses4j.gpucheck.step.TestEvent.Kind;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/**
 * How a step ended.
 *
 * @param skipped the number of skipped tests for each reason; a skipped class counts once
 * @param log the end of the output, if the step failed
 * @param figures what a command printed as JSON
 */
public record StepResult(
    String name,
    Status status,
    double seconds,
    int passed,
    Map<String, Integer> skipped,
    List<Failure> failures,
    String log,
    @Nullable Map<String, Object> figures) {

  /** A test that failed, or the one that was running when the step ended. */
  public record Failure(String test, String message) {}

  /** Returns the result of a step that this machine cannot run. */
  public static StepResult skipped(String name, String reason) {
    return new StepResult(name, Status.SKIPPED, 0, 0, Map.of(reason, 1), List.of(), "", null);
  }

  /** Counts a command as one test, which passes if it succeeded and {@code problem} is empty. */
  public static StepResult ofCommand(
      String name, ProcessResult exit, String problem, @Nullable Map<String, Object> figures) {
    if (exit.succeeded() && problem.isEmpty()) {
      return new StepResult(
          name, Status.PASSED, exit.seconds(), 1, Map.of(), List.of(), "", figures);
    }
    Status status = exit.succeeded() ? Status.FAILED : exit.status();
    var failure = new Failure(name, exit.succeeded() ? problem : exit.explanation());
    String log = exit.out() + exit.err();
    return new StepResult(name, status, exit.seconds(), 0, Map.of(), List.of(failure), log, null);
  }

  static StepResult of(String name, ProcessResult exit, List<TestEvent> events) {
    int passed = 0;
    var skipped = new TreeMap<String, Integer>();
    var failures = new ArrayList<Failure>();
    String latest = "before the first test";
    for (TestEvent event : events) {
      switch (event.kind()) {
        case STARTED -> latest = event.test();
        case PASSED -> passed++;
        case SKIPPED -> skipped.merge(event.detail(), 1, Integer::sum);
        case FAILED -> failures.add(new Failure(event.test(), event.detail()));
        case ALL_DONE -> latest = "after the last test";
      }
    }
    Status status;
    boolean allDone = events.stream().anyMatch(event -> event.kind() == Kind.ALL_DONE);
    if (!exit.succeeded() || !allDone) {
      // compute-sanitizer reports what it found by its exit status, after the last test.
      status = allDone || exit.status() == Status.TIMED_OUT ? exit.status() : Status.CRASHED;
      failures.addFirst(new Failure(latest, exit.succeeded() ? "It ended early." : exit.problem()));
    } else if (!failures.isEmpty()) {
      status = Status.FAILED;
    } else if (passed > 0) {
      status = Status.PASSED;
    } else if (!skipped.isEmpty()) {
      status = Status.SKIPPED;
    } else {
      status = Status.FAILED;
      failures.add(new Failure(name, "It has no tests."));
    }
    String log = status.isFailure() ? exit.out() + exit.err() : "";
    return new StepResult(name, status, exit.seconds(), passed, skipped, failures, log, null);
  }

  public int skippedCount() {
    return skipped.values().stream().mapToInt(Integer::intValue).sum();
  }

  public String summary() {
    return "%-9s %s: %d passed, %d failed, %d skipped, %.0f s"
        .formatted(status, name, passed, failures.size(), skippedCount(), seconds);
  }
}
