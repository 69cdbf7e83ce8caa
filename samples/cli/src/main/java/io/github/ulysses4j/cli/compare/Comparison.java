package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.cli.console.JsonOutput;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.cli.ranks.Deployment;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** The results of one command's sweeps so far. Only the leader's process adds to it. */
final class Comparison {
  private final Sweep.Plan plan;
  private final List<Platform> platforms = new ArrayList<>();
  private final List<SweepPointResult> results = new ArrayList<>();
  private final Map<Series, Traced> timelines = new LinkedHashMap<>();

  /**
   * The hardware and the kernel that one rank count ran on.
   *
   * @param processor the name of the CPU, or of the GPUs
   * @param threads how many worker threads the leader's process has
   */
  record Platform(Deployment deployment, String processor, String kernel, int threads) {
    /** Returns whether a process has more CPU ranks than worker threads. */
    boolean sharesCores() {
      return !deployment.isCuda() && threads < deployment.ranks() / deployment.processes();
    }

    String describe() {
      if (deployment.isCuda()) {
        return deployment.describe() + "; kernel " + kernel;
      }
      String spread =
          deployment.processes() == 1
              ? Text.count(threads, "thread") + " in all"
              : "%d processes of %s, over MPI"
                  .formatted(deployment.processes(), Text.count(threads, "thread"));
      return "%s; %s; kernel %s".formatted(processor, spread, kernel);
    }
  }

  /** The points that differ only in length. */
  private record Series(SweepVariant variant, int ranks) {}

  /** The timeline of a point's last step. */
  record Traced(SweepPoint point, StepTimeline timeline) {}

  Comparison(Sweep.Plan plan) {
    this.plan = plan;
  }

  void add(Platform platform) {
    platforms.add(platform);
  }

  /** Lengths arrive in ascending order, so each series keeps the timeline of its longest point. */
  void add(Sweep.MeasuredPoint measuredPoint) {
    results.add(measuredPoint.result());
    SweepPoint point = measuredPoint.result().point();
    measuredPoint
        .timeline()
        .ifPresent(
            it -> timelines.put(new Series(point.variant(), point.ranks()), new Traced(point, it)));
  }

  Sweep.Plan plan() {
    return plan;
  }

  List<Platform> platforms() {
    return List.copyOf(platforms);
  }

  Platform platformOf(SweepPoint point) {
    return platforms.stream()
        .filter(platform -> platform.deployment().ranks() == point.ranks())
        .findFirst()
        .orElseThrow();
  }

  List<SweepPointResult> results() {
    return List.copyOf(results);
  }

  List<Traced> timelines() {
    return List.copyOf(timelines.values());
  }

  /** Returns the fields that {@code --json} and the HTML page have in common. */
  Map<String, @Nullable Object> json() {
    SweepWorkload workload = plan.workload();
    var json = JsonOutput.object();
    json.put("model", workload.model().isEmpty() ? null : workload.model());
    json.put("workload", workload.describe());
    json.put("repeat", plan.repeat());
    json.put("memoryLimit", plan.memoryLimit() == Long.MAX_VALUE ? null : plan.memoryLimit());
    json.put("points", results.stream().map(this::json).toList());
    return json;
  }

  private Map<String, @Nullable Object> json(SweepPointResult result) {
    var json = JsonOutput.object();
    ComparisonColumns.ALL.forEach(
        column -> json.put(column.name(), column.value().of(this, result)));
    return json;
  }
}
