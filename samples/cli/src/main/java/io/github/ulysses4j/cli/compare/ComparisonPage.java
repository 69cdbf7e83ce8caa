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
        .with("strategies", plan.variants().stream().map(SweepVariant::name).toList())
        .with("lengths", plan.lengths())
        .with("settings", comparison.platforms().stream().map(ComparisonPage::json).toList())
        .with("timelines", comparison.timelines().stream().map(ComparisonPage::json).toList())
        .with("walkthroughs", walkthroughs(comparison));
  }

  private static Json json(Comparison.Platform platform) {
    return platform
        .deployment()
        .addTo(new Json())
        .with("description", platform.describe())
        .with("sharesCores", platform.sharesCores());
  }

  private static Json json(Comparison.Traced traced) {
    return traced.timeline().addTo(about(traced.point()).with("length", traced.point().length()));
  }

  /** Records one for each variant and rank count that is not unsupported at every length. */
  private static List<Json> walkthroughs(Comparison comparison) {
    SweepWorkload workload = comparison.plan().workload();
    List<SweepPoint> series =
        comparison.results().stream()
            .filter(result -> result.status() != SweepPointResult.Status.UNSUPPORTED)
            .map(result -> new SweepPoint(result.point().variant(), result.point().ranks(), 0))
            .filter(point -> point.variant().usesKernel())
            .distinct()
            .toList();
    var walkthroughs = new ArrayList<Json>();
    for (SweepPoint point : series) {
      var size = ExchangeWalkthrough.Size.like(workload.shape(), point.ranks(), workload.isCausal());
      walkthroughs.add(about(point).with("run", ExchangeWalkthrough.record(point.variant(), size).json()));
    }
    return walkthroughs;
  }

  private static Json about(SweepPoint point) {
    return new Json().with("strategy", point.variant().name()).with("ranks", point.ranks());
  }
}
