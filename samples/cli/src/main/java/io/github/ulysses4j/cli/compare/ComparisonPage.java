package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.cli.console.ChartPage;
import io.github.ulysses4j.cli.console.Json;
import io.github.ulysses4j.cli.console.Version;
import java.io.IOException;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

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

  private static Json data(Comparison comparison) {
    Sweep.Plan plan = comparison.plan();
    return comparison
        .json()
        .with("version", Version.number())
        .with("date", Instant.now().truncatedTo(ChronoUnit.MINUTES))
        .with("plannedPoints", plan.points())
        .with("strategies", plan.variants().stream().map(Variant::name).toList())
        .with("lengths", plan.lengths())
        .with("settings", comparison.settings().stream().map(ComparisonPage::json).toList())
        .with("timelines", comparison.timelines().stream().map(ComparisonPage::json).toList())
        .with("walkthroughs", walkthroughs(comparison));
  }

  private static Json json(Comparison.Setting setting) {
    return setting
        .deployment()
        .addTo(new Json())
        .with("description", setting.describe())
        .with("sharesCores", setting.sharesCores());
  }

  private static Json json(Comparison.Traced traced) {
    return traced.timeline().addTo(about(traced.point()).with("length", traced.point().length()));
  }

  /** Records one for each variant and rank count that is not unsupported at every length. */
  private static List<Json> walkthroughs(Comparison comparison) {
    Workload workload = comparison.plan().workload();
    List<Point> series =
        comparison.results().stream()
            .filter(result -> result.status() != PointResult.Status.UNSUPPORTED)
            .map(result -> new Point(result.point().variant(), result.point().ranks(), 0))
            .filter(point -> point.variant().usesKernel())
            .distinct()
            .toList();
    var walkthroughs = new ArrayList<Json>();
    for (Point point : series) {
      var size = Walkthrough.Size.like(workload.shape(), point.ranks(), workload.isCausal());
      walkthroughs.add(about(point).with("run", Walkthrough.record(point.variant(), size).json()));
    }
    return walkthroughs;
  }

  private static Json about(Point point) {
    return new Json().with("strategy", point.variant().name()).with("ranks", point.ranks());
  }
}
