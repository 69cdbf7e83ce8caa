package io.github.ulysses4j.transformer.eval;

import java.util.ArrayList;
import java.util.DoubleSummaryStatistics;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Averages the samples' scores at one length. */
final class ScoreAccumulator {
  private final int length;
  private final DoubleSummaryStatistics all = new DoubleSummaryStatistics();
  private final Map<String, DoubleSummaryStatistics> series = new LinkedHashMap<>();

  ScoreAccumulator(int length) {
    this.length = length;
  }

  void add(String name, double value) {
    all.accept(value);
    series.computeIfAbsent(name, _ -> new DoubleSummaryStatistics()).accept(value);
  }

  /** Returns the overall mean, followed by each series' mean if there are several. */
  List<Score> scores() {
    var scores = new ArrayList<Score>();
    scores.add(new Score(Score.ALL, length, all.getAverage(), all.getCount()));
    if (series.size() > 1) {
      series.forEach(
          (name, of) -> scores.add(new Score(name, length, of.getAverage(), of.getCount())));
    }
    return scores;
  }
}
