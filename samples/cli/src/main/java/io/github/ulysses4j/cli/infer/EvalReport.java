package io.github.ulysses4j.cli.infer;

import io.github.ulysses4j.cli.console.ChartPage;
import io.github.ulysses4j.cli.console.JsonOutput;
import io.github.ulysses4j.cli.console.ReportFiles;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.transformer.eval.Evaluation;
import io.github.ulysses4j.transformer.eval.Score;
import java.io.IOException;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** An evaluation's scores so far: as the lines of a table, as JSON, and as a page with a plot. */
final class EvalReport {
  static final ReportFiles.Kind KIND =
      new ReportFiles.Kind(
          "eval",
          "json",
          start ->
              Stream.of("gpuNames", "metric", "chance", "notices")
                  .allMatch(field -> start.contains(",\"" + field + "\":")));

  private static final int COLUMN = 10;

  private final Map<String, @Nullable Object> about;
  private final String metric;
  private final double chance;
  private final List<String> notices;
  private final List<Score> scores = new ArrayList<>();

  EvalReport(Map<String, @Nullable Object> about, Evaluation evaluation) {
    this.about = about;
    metric = evaluation.metric();
    chance = evaluation.chance();
    notices = evaluation.notices();
  }

  /** Takes one length's scores, and returns their line of the table, after any heading. */
  List<String> add(List<Score> row) {
    var lines = new ArrayList<String>();
    Score all = row.getFirst();
    if (scores.isEmpty()) {
      lines.add(line("length", isLoss() ? "tokens" : "samples", row, this::heading));
    }
    lines.add(
        line(
            String.format(Locale.ROOT, "%,d", all.length()),
            String.format(Locale.ROOT, "%,d", all.samples()),
            row,
            this::value));
    scores.addAll(row);
    return lines;
  }

  private String line(
      String length, String samples, List<Score> row, Function<Score, String> cell) {
    return pad(length, "")
        + pad(samples, "")
        + row.stream().map(it -> pad(cell.apply(it), heading(it))).collect(Collectors.joining());
  }

  private static String pad(String cell, String heading) {
    return " ".repeat(Math.max(1, Math.max(COLUMN, heading.length() + 2) - cell.length())) + cell;
  }

  private String heading(Score score) {
    return score.series().equals(Score.ALL) ? metric : Text.oneLine(score.series());
  }

  private String value(Score score) {
    return isLoss()
        ? String.format(Locale.ROOT, "%.4f", score.value())
        : Text.percent(score.value());
  }

  List<Integer> lengthsNotFinite() {
    return scores.stream()
        .filter(it -> !Double.isFinite(it.value()))
        .map(Score::length)
        .distinct()
        .toList();
  }

  private boolean isLoss() {
    return metric.equals("loss");
  }

  Map<String, @Nullable Object> json() {
    var json = new LinkedHashMap<String, @Nullable Object>(about);
    json.put("metric", metric);
    json.put("chance", chance);
    json.put("notices", notices);
    json.put("scores", scores.stream().map(EvalReport::json).toList());
    return json;
  }

  private static Map<String, @Nullable Object> json(Score score) {
    var json = JsonOutput.object();
    json.put("length", score.length());
    json.put("series", score.series());
    json.put("score", score.value());
    json.put("samples", score.samples());
    return json;
  }

  String page() throws IOException {
    return ChartPage.of("eval/page.html", List.of("eval/plot.js"), Map.of("run", json()));
  }
}
