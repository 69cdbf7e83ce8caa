package io.github.ulysses4j.gpucheck;

import io.github.ulysses4j.gpucheck.Event.Kind;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/**
 * How a suite ended.
 *
 * @param skipped the number for each reason; a class that is skipped whole counts once
 * @param log the end of the output of a suite that failed
 */
record SuiteResult(
    String name,
    Status status,
    double seconds,
    int passed,
    Map<String, Integer> skipped,
    List<Failure> failures,
    String log) {

  record Failure(String test, String message) {}

  static SuiteResult of(String name, Children.Exit exit, List<Event> events) {
    int passed = 0;
    var skipped = new TreeMap<String, Integer>();
    var failures = new ArrayList<Failure>();
    String latest = "before the first test";
    for (Event event : events) {
      switch (event.kind()) {
        case STARTED -> latest = event.test();
        case PASSED -> passed++;
        case SKIPPED -> skipped.merge(event.detail(), 1, Integer::sum);
        case FAILED -> failures.add(new Failure(event.test(), event.detail()));
        case ALL_DONE -> latest = "after the last test";
      }
    }
    Status status;
    if (!exit.succeeded() || events.stream().noneMatch(event -> event.kind() == Kind.ALL_DONE)) {
      status = exit.timedOut() ? Status.TIMED_OUT : Status.CRASHED;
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
    return new SuiteResult(name, status, exit.seconds(), passed, skipped, failures, log);
  }

  int skippedCount() {
    return skipped.values().stream().mapToInt(Integer::intValue).sum();
  }

  String summary() {
    return "%-9s %s: %d passed, %d failed, %d skipped, %.0f s"
        .formatted(status, name, passed, failures.size(), skippedCount(), seconds);
  }
}
