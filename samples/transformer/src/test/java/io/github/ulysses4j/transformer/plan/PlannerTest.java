package io.github.ulysses4j.transformer.plan;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.transformer.model.ModelConfig;
import io.github.ulysses4j.transformer.model.ParameterGroup;
import io.github.ulysses4j.transformer.model.PassOptions;
import java.util.List;
import java.util.Optional;
import java.util.OptionalInt;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class PlannerTest {
  private static final Hardware H100 = Hardware.named("h100");

  private static TrainingJob job(String model, long seq, int gpus, int rows, boolean recompute) {
    var passOptions = new PassOptions(DType.BF16, OptionalInt.empty(), recompute, false);
    var mesh = new TrainingJob.Mesh(gpus, 1, rows, 1);
    return new TrainingJob(
        ModelCatalog.named(model).orElseThrow(), seq, mesh, passOptions, 3, false);
  }

  private static Planner planner(TrainingJob job) {
    return new Planner(H100, job, PricedStack.OURS, Optional.empty());
  }

  /** The counts are those of the models' own weight files. */
  @ParameterizedTest
  @CsvSource({
    "llama-7b, 6738415616", "Llama-2-13B, 13015864320", "llama-2-70b, 68976648192",
    "llama3-8b, 8030261248", "llama-3.1-70b, 70553706496", "llama-3-405b, 405853388800",
    "qwen3-8b, 8190735360", "qwen3-32b, 32762123264"
  })
  void knowsTheSizesOfModelsByName(String name, long parameters) {
    assertThat(ParameterGroup.parameterCount(ModelCatalog.named(name).orElseThrow()))
        .isEqualTo(parameters);
  }

  @Test
  void aGpuTrainsOnLargerLossTilesWhichTakeMoreMemoryAndLessTime() {
    TrainingJob job = job("llama-3-8b", 8192, 1, 1, true);
    ModelConfig config = job.config();
    assertThat(job.passOptions().lossTile(config, true)).isEqualTo(4096);
    assertThat(job.passOptions().lossTile(config, false)).isEqualTo(512);

    double logitsOfTile = 4096.0 * config.vocabulary() * (Float.BYTES + Short.BYTES);
    assertThat(TrainingMemory.of(job, true, 8192, 0, 0).working())
        .isCloseTo(logitsOfTile, withinPercentage(3));
    assertThat(TrainingMemory.of(job, false, 8192, 0, 0).working()).isLessThan(logitsOfTile / 2);

    var rates = new DenseRates(H100, 1);
    var small = new PassOptions(DType.BF16, OptionalInt.of(512), true, false);
    assertThat(new DenseWork(rates, config, small, 8192).embeddingAndHead())
        .isGreaterThan(
            1.1 * new DenseWork(rates, config, job.passOptions(), 8192).embeddingAndHead());
  }

  @Test
  void theCacheOfLlama70bTakes320KibAToken() {
    ModelConfig config = ModelCatalog.named("llama-3-70b").orElseThrow();
    assertThat(ModelCatalog.cacheBytes(config, 1000, 2)).isEqualTo(1000 * 320 * 1024);
  }

  @Test
  void ranksEveryStrategyWithThoseThatFitFirst() {
    List<StepCost> all = planner(job("llama-3-70b", 1 << 20, 64, 1, true)).candidates();
    assertThat(all).extracting(c -> c.scheme().strategy()).contains(Strategy.values());
    assertThat(all).extracting(c -> !c.fits()).isSorted().contains(true, false);
    assertThat(all.stream().filter(StepCost::fits)).extracting(StepCost::seconds).isSorted();
    assertThat(all.getFirst().scheme()).isEqualTo(Scheme.of(Strategy.USP).withRingSize(8));
  }

  @Test
  void shortRowsAreNotSplitAndLongOnesAre() {
    assertThat(planner(job("llama-3-8b", 8192, 8, 8, true)).candidates().getFirst().job().mesh())
        .isEqualTo(new TrainingJob.Mesh(8, 8, 1, 1));
    assertThat(
            planner(job("llama-3-8b", 512 << 10, 8, 8, true)).candidates().getFirst().job().mesh())
        .isEqualTo(new TrainingJob.Mesh(8, 1, 1, 8));
  }

  /** Without recomputation, memory falls as a rank's tokens pass one tile. */
  @ParameterizedTest
  @CsvSource({"llama-3-70b, 64, false", "llama-3-8b, 8, true", "llama-3-405b, 256, false"})
  void nothingFitsMuchBeyondTheLongestLength(String model, int gpus, boolean recompute) {
    TrainingJob job = job(model, 4096, gpus, 1, recompute);
    StepCost longest = planner(job).longest().orElseThrow();
    assertThat(longest.fits()).isTrue();
    for (double factor : new double[] {1.03, 1.5, 2.2, 4}) {
      TrainingJob longer = job.withSeq((long) (factor * (double) longest.job().seq()));
      assertThat(planner(longer).candidates()).as("%s times", factor).noneMatch(StepCost::fits);
    }
  }

  @Test
  void theLongestLengthDependsOnNeitherTheGivenOneNorTheBatch() {
    long ofOneRow =
        planner(job("llama-3-70b", 1 << 20, 64, 1, true)).longest().orElseThrow().job().seq();
    assertThat(planner(job("llama-3-70b", 4096, 64, 256, true)).longest().orElseThrow().job().seq())
        .isEqualTo(ofOneRow)
        .isGreaterThan(1 << 20);
  }

  @Test
  void aMicroBatchTakesAsManyRowsAsFit() {
    TrainingJob job = job("llama-3-70b", 4096, 64, 1024, true);
    var planner =
        new Planner(H100, job, PricedStack.OURS, Optional.of(Scheme.of(Strategy.ULYSSES)));
    assertThat(planner.candidates().getFirst().job().mesh())
        .isEqualTo(new TrainingJob.Mesh(64, 64, 4, 4));
  }

  @Test
  void aBaselinePricedAsItsOriginalIsNeverTheBest() {
    Planner planner = planner(job("llama-3-8b", 8192, 1024, 1, false));
    assertThat(planner.stackOf(planner.candidates().getFirst().scheme().strategy()))
        .isEqualTo(PricedStack.OURS);
  }

  /** A ring's share of waiting falls again on thousands of GPUs. */
  @Test
  void theCrossoverIsTheFirstOfSeveral() {
    var ring =
        new Planner(
            H100,
            job("llama-2-7b", 16384, 32, 1, false),
            PricedStack.OURS,
            Optional.of(Scheme.of(Strategy.RING)));
    StepCost cost = ring.candidates().getFirst();
    assertThat(cost.exchangeSeconds()).isGreaterThan(cost.computeSeconds());
    assertThat(ring.crossover(StepCost::exchangeSeconds).orElseThrow()).isLessThanOrEqualTo(32);
  }

  @Test
  void theCrossoverIsWhereWaitingFirstPassesCompute() {
    int gpus =
        planner(job("llama-3-70b", 1 << 20, 64, 1, true))
            .crossover(StepCost::communicationSeconds)
            .orElseThrow();
    assertThat(bestShare(gpus)).isGreaterThan(0.5);
    assertThat(bestShare(gpus / 2)).isLessThan(0.5);
  }

  private static double bestShare(int gpus) {
    return planner(job("llama-3-70b", 1 << 20, gpus, 1, true))
        .candidates()
        .getFirst()
        .communicationShare();
  }

  @Test
  void offloadTradesMemoryForCopiesAndNeedsRoomOnTheHost() {
    TrainingJob job = job("llama-3-8b", 1 << 20, 8, 1, true);
    Scheme ulysses = Scheme.of(Strategy.ULYSSES);
    StepCost kept = StepCost.of(H100, job, ulysses);
    StepCost moved = StepCost.of(H100, job.recomputing(true), ulysses);
    assertThat(kept.fits()).isFalse();
    assertThat(moved.fits()).isTrue();
    assertThat(moved.offloadSeconds())
        .isCloseTo(2 * moved.memory().offloaded() / 55e9, withinPercentage(0.1));
    assertThat(StepCost.of(H100.with("host.memory", 100), moved.job(), ulysses).fits()).isFalse();
    assertThat(planner(job).remedy(planner(job).candidates()).orElseThrow().job().offload())
        .isTrue();
  }
}
