package io.github.ulysses4j.transformer.plan;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.github.ulysses4j.attention.Hardware;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.function.ToDoubleFunction;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Compares the cost model with other people's measurements, and lists each one's error in {@code
 * target}.
 */
class PublishedFiguresTest {

  private static List<PublishedTime> rows;

  @BeforeAll
  static void read() throws IOException {
    rows = PublishedTime.read();
    Files.write(
        Path.of("target/published-beside-predicted.txt"),
        rows.stream()
            .map(
                row ->
                    String.format(
                        Locale.ROOT,
                        "%+.0f%% %s",
                        100 * (row.predicted() / row.seconds() - 1),
                        row))
            .toList());
  }

  @Test
  void thePapersStepTimesAreWithinAFifthAndKeepTheirOrder() {
    List<PublishedTime> steps = rows.stream().filter(PublishedTime::isTrainingStep).toList();
    assertThat(steps).hasSizeGreaterThanOrEqualTo(37);
    check(steps, PublishedTime::predicted);
  }

  @Test
  void theDistFlashAttnRowsOnOneNodeNeedOnlyRecomputation() {
    List<PublishedTime> steps =
        rows.stream()
            .filter(row -> row.source().equals("distflash-paper") && row.gpus() == 8)
            .toList();
    assertThat(steps).hasSizeGreaterThanOrEqualTo(14);
    check(steps, row -> row.predictedStep(Hardware.named("a100"), PricedStack.OURS));
  }

  /** USP's rows at 32K tokens do not fit, as docs/cost-model-accuracy.md explains. */
  @Test
  void attentionAloneIsWithinAQuarter() {
    assertThat(rows)
        .filteredOn(
            row -> !row.isTrainingStep() && !(row.source().equals("usp") && row.seq() == 32768))
        .hasSizeGreaterThan(100)
        .allSatisfy(
            row -> assertThat(row.predicted()).isCloseTo(row.seconds(), withinPercentage(25)));
  }

  /**
   * The lengths are those of Arctic Long Sequence Training for Llama 8B with offload, from
   * DeepSpeed's tutorial. No constant of the model was chosen with them in view.
   */
  @ParameterizedTest
  @CsvSource({"1, 500000", "8, 3700000", "32, 15000000"})
  void theLongestLengthsWithOffloadAreWithinAFifth(int gpus, long published) {
    TrainingJob job =
        PublishedTime.recomputing(
            ModelCatalog.named("llama-3-8b").orElseThrow(), published, gpus, 1, true);
    var planner = new Planner(Hardware.named("h100"), job, PricedStack.OURS, Optional.empty());
    assertThat(planner.longest().orElseThrow().job().seq())
        .isCloseTo(published, withinPercentage(20));
  }

  private static void check(List<PublishedTime> steps, ToDoubleFunction<PublishedTime> predict) {
    double[] predicted = steps.stream().mapToDouble(predict).toArray();
    for (int i = 0; i < steps.size(); i++) {
      PublishedTime row = steps.get(i);
      assertThat(predicted[i]).as("%s", row).isCloseTo(row.seconds(), withinPercentage(20));
      for (int j = 0; j < steps.size(); j++) {
        PublishedTime other = steps.get(j);
        boolean sameJob =
            row.work().equals(other.work())
                && row.shape().equals(other.shape())
                && row.gpus() == other.gpus()
                && row.seq() == other.seq();
        if (sameJob && other.seconds() > 1.1 * row.seconds()) {
          assertThat(predicted[i]).as("%s before %s", row, other).isLessThan(predicted[j]);
        }
      }
    }
  }
}
