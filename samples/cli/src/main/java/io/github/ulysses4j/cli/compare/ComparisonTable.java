package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.cli.console.Text;
import java.util.List;
import java.util.Locale;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** A comparison for the terminal. Columns have fixed widths, so each row can print at once. */
final class ComparisonTable {
  private static final String POINT = "%-10s %5s %13s";
  private static final String COST = "%12s%13s%12s";

  private ComparisonTable() {}

  static List<String> opening(Sweep.Plan plan) {
    SweepWorkload workload = plan.workload();
    return workload.model().isEmpty()
        ? List.of(Text.row("Attention", workload.describe()))
        : List.of(
            Text.row("Model", Text.oneLine(workload.model())), Text.row("", workload.describe()));
  }

  static List<String> heading(Comparison.Platform platform, boolean predicts) {
    String costs = format(COST, "tokens/s", "peak memory", "all-to-all");
    return List.of(
        "",
        Text.row(Text.count(platform.deployment().ranks(), "rank"), platform.describe()),
        format(POINT + "%37s", "", "", "", "measured")
            + (predicts ? format("%39s", "predicted") : ""),
        format(POINT, "strategy", "ranks", "length") + costs + (predicts ? " |" + costs : ""));
  }

  static String row(SweepPointResult result) {
    SweepPoint point = result.point();
    String where =
        format(POINT, point.variant().name(), point.ranks(), format("%,d", point.length()));
    PointCost measured = result.measured();
    PointCost predicted = result.predicted();
    return where
        + (measured == null ? format("%37s", result.status()) : cost(result, measured))
        + (predicted == null ? "" : " |" + cost(result, predicted));
  }

  /** Returns a line for the first point of each status that has a reason. */
  static List<String> reasons(List<SweepPointResult> results) {
    return Stream.of(SweepPointResult.Status.values())
        .flatMap(status -> results.stream().filter(it -> it.status() == status).limit(1))
        .filter(result -> !result.reason().isEmpty())
        .map(
            result ->
                "%s is %s: %s"
                    .formatted(
                        result.point().describe(), result.status(), Text.oneLine(result.reason())))
        .toList();
  }

  private static String cost(SweepPointResult result, PointCost cost) {
    return format(
        COST,
        Text.number(result.tokensPerSecond(cost)),
        Text.bytes((double) cost.peakBytes()),
        Text.percent(cost.allToAllShare()));
  }

  @SuppressWarnings("AnnotateFormatMethod") // the annotation would be a dependency
  private static String format(String format, @Nullable Object... values) {
    return String.format(Locale.ROOT, format, values);
  }
}
