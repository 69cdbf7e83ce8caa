package io.github.ulysses4j.cli.compare;

import java.math.BigDecimal;
import java.math.MathContext;
import java.util.List;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** A point's fields, which are the same in the CSV file, in the JSON and in the page. */
final class ComparisonColumns {
  private static final MathContext DIGITS = new MathContext(6);

  /** Gives a number, a text, or null where a point has no such value. */
  interface Value {
    @Nullable Object of(Comparison comparison, SweepPointResult result);
  }

  private interface Figure {
    @Nullable Object of(SweepPointResult result, PointCost cost);
  }

  record Column(String name, Value value) {}

  static final List<Column> ALL =
      Stream.of(
              List.of(
                  new Column("strategy", (_, it) -> it.point().variant().name()),
                  new Column("ranks", (_, it) -> it.point().ranks()),
                  new Column("length", (_, it) -> it.point().length()),
                  new Column("status", (_, it) -> it.status().toString())),
              costs("", SweepPointResult::measured),
              costs("predicted", SweepPointResult::predicted),
              List.of(
                  new Column("tokens", (_, it) -> new BigDecimal(it.tokens())),
                  new Column("settings", (_, it) -> orNull(it.point().variant().settings())),
                  new Column("device", ComparisonColumns::device),
                  new Column("processor", (all, it) -> all.platformOf(it.point()).processor()),
                  new Column("model", (all, _) -> orNull(all.plan().workload().model())),
                  new Column("workload", (all, _) -> all.plan().workload().describe()),
                  new Column("reason", (_, it) -> orNull(it.reason()))))
          .flatMap(List::stream)
          .toList();

  private ComparisonColumns() {}

  /** Returns the five cost columns, of the measurement or of the prediction. */
  private static List<Column> costs(
      String prefix, Function<SweepPointResult, @Nullable PointCost> source) {
    BiFunction<String, Figure, Column> column =
        (name, figure) ->
            new Column(
                named(prefix, name),
                (_, result) -> {
                  PointCost cost = source.apply(result);
                  return cost == null ? null : figure.of(result, cost);
                });
    return List.of(
        column.apply("tokensPerSecond", (result, cost) -> rounded(result.tokensPerSecond(cost))),
        column.apply("peakBytes", (_, cost) -> cost.peakBytes()),
        column.apply("allToAllShare", (_, cost) -> rounded(cost.allToAllShare())),
        column.apply("communicationShare", (_, cost) -> rounded(cost.communicationShare())),
        column.apply("stepSeconds", (_, cost) -> rounded(cost.seconds())));
  }

  private static @Nullable BigDecimal rounded(double value) {
    return Double.isFinite(value)
        ? new BigDecimal(new BigDecimal(value, DIGITS).stripTrailingZeros().toPlainString())
        : null;
  }

  private static String named(String prefix, String name) {
    return prefix.isEmpty()
        ? name
        : prefix + Character.toUpperCase(name.charAt(0)) + name.substring(1);
  }

  private static String device(Comparison comparison, SweepPointResult result) {
    return comparison.platformOf(result.point()).deployment().isCuda() ? "cuda" : "cpu";
  }

  private static @Nullable String orNull(String text) {
    return text.isEmpty() ? null : text;
  }
}
