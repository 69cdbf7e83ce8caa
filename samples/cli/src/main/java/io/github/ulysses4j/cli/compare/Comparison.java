package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.cli.console.Json;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.cli.ranks.Deployment;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** What the sweeps of one command have found so far. The leader's process keeps it. */
final class Comparison {
  private final Sweep.Plan plan;
  private final List<Platform> platforms = new ArrayList<>();
  private final List<SweepPointResult> results = new ArrayList<>();
  private final Map<Series, Traced> timelines = new LinkedHashMap<>();

  /**
   * Where one rank count ran.
   *
   * @param processor the CPU's name, or the GPUs'
   * @param threads the workers of the leader's process
   */
  record Platform(Deployment deployment, String processor, String kernel, int threads) {
    /** Returns whether ranks must take turns on the processors. */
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

  /** Lengths rise, so each series keeps the timeline of the longest that ran. */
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

  /** Returns what {@code --json} prints, and the page starts from. */
  Json json() {
    SweepWorkload workload = plan.workload();
    return new Json()
        .with("model", workload.model().isEmpty() ? null : workload.model())
        .with("workload", workload.describe())
        .with("repeat", plan.repeat())
        .with("memoryLimit", plan.memoryLimit() == Long.MAX_VALUE ? null : plan.memoryLimit())
        .with("points", results.stream().map(this::json).toList());
  }

  private Json json(SweepPointResult result) {
    var json = new Json();
    ComparisonColumns.ALL.forEach(column -> json.with(column.name(), column.valueOf(this, result)));
    return json;
  }
}
