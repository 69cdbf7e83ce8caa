package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.cli.console.ChartPage;
import io.github.ulysses4j.cli.console.JsonOutput;
import io.github.ulysses4j.cli.console.Version;
import java.io.IOException;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** A comparison as a {@link ChartPage}. */
final class ComparisonPage {
  private static final List<String> SCRIPTS =
      Stream.of("common", "charts", "table", "timeline", "walkthrough", "main")
          .map(name -> "compare/" + name + ".js")
          .toList();

  private ComparisonPage() {}

  static String of(Comparison comparison) throws IOException {
    return ChartPage.of("compare/page.html", SCRIPTS, data(comparison));
  }

  private static Map<String, @Nullable Object> data(Comparison comparison) {
    Sweep.Plan plan = comparison.plan();
    var json = comparison.json();
    json.put("version", Version.number());
    json.put("date", Instant.now().truncatedTo(ChronoUnit.MINUTES).toString());
    json.put("plannedPoints", plan.points());
    json.put("strategies", plan.variants().stream().map(SweepVariant::name).toList());
    json.put("lengths", plan.lengths());
    json.put("settings", comparison.platforms().stream().map(ComparisonPage::json).toList());
    json.put("timelines", comparison.timelines().stream().map(ComparisonPage::json).toList());
    json.put("walkthroughs", walkthroughs(comparison));
    return json;
  }

  private static Map<String, @Nullable Object> json(Comparison.Platform platform) {
    var json = platform.deployment().json();
    json.put("description", platform.describe());
    json.put("sharesCores", platform.sharesCores());
    return json;
  }

  private static Map<String, @Nullable Object> json(Comparison.Traced traced) {
    var json = about(traced.point());
    json.put("length", traced.point().length());
    json.put("dropped", traced.timeline().dropped());
    json.put("events", traced.timeline().eventsAsArrays());
    return json;
  }

  /** Records a walkthrough for each variant and rank count that is supported at some length. */
  private static List<Map<String, @Nullable Object>> walkthroughs(Comparison comparison) {
    SweepWorkload workload = comparison.plan().workload();
    List<SweepPoint> series =
        comparison.results().stream()
            .filter(result -> result.status() != SweepPointResult.Status.UNSUPPORTED)
            .map(result -> new SweepPoint(result.point().variant(), result.point().ranks(), 0))
            .filter(point -> point.variant().usesKernel())
            .distinct()
            .toList();
    var walkthroughs = new ArrayList<Map<String, @Nullable Object>>();
    for (SweepPoint point : series) {
      var size =
          ExchangeWalkthrough.Size.like(workload.shape(), point.ranks(), workload.isCausal());
      var json = about(point);
      json.put("run", ExchangeWalkthrough.record(point.variant(), size).json());
      walkthroughs.add(json);
    }
    return walkthroughs;
  }

  private static Map<String, @Nullable Object> about(SweepPoint point) {
    var json = JsonOutput.object();
    json.put("strategy", point.variant().name());
    json.put("ranks", point.ranks());
    return json;
  }
}
