package io.github.ulysses4j.transformer.run;

import static io.github.ulysses4j.transformer.run.TestRuns.config;
import static io.github.ulysses4j.transformer.run.TestRuns.inStep;
import static io.github.ulysses4j.transformer.run.TestRuns.plan;
import static io.github.ulysses4j.transformer.run.TestRuns.recipe;
import static io.github.ulysses4j.transformer.run.TestRuns.train;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.MemoryPool;
import io.github.ulysses4j.transformer.checkpoint.CheckpointManifest;
import io.github.ulysses4j.transformer.checkpoint.StartingPoint;
import io.github.ulysses4j.transformer.model.ParameterGroup;
import io.github.ulysses4j.transformer.plan.StepCost;
import io.github.ulysses4j.transformer.plan.TrainingJob;
import io.github.ulysses4j.transformer.train.ParallelSetup;
import io.github.ulysses4j.transformer.train.ParallelSetup.Saving;
import io.github.ulysses4j.transformer.train.TrainingRecipe;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.Random;
import java.util.stream.LongStream;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

class TrainingRunTest {

  @TempDir Path folder;

  /** Units and their shards are just under powers of two, so the pool rounds off little. */
  @ParameterizedTest
  @CsvSource({"F32, 4", "BF16, 4", "F32, 2"})
  void stageThreeHoldsItsShareTwoLayersAndOneGradient(DType dtype, int ranks) throws IOException {
    StartingPoint origin = StartingPoint.ofModel(config(folder, 128, 508, 6));
    Path saved = folder.resolve("saved");
    ParallelSetup setup = ParallelSetup.of(ranks, 1, 3);

    long ofNewRun = peakBytes(setup, plan(origin, setup, dtype, 1, saved));
    StartingPoint resumed = StartingPoint.resuming(CheckpointManifest.find(saved).orElseThrow());
    long ofResumedRun = peakBytes(setup, plan(resumed, setup, dtype, 2, saved));

    List<ParameterGroup> units = ParameterGroup.of(origin.model().config());
    long state = 0;
    for (ParameterGroup unit : units) {
      long shard = Math.ceilDiv(unit.size(), ranks);
      int inF32 = dtype == DType.F32 ? 3 : 4; // the gradient, two moments, and any master copy
      state += inF32 * blockSize(DType.F32, shard) + blockSize(dtype, shard);
    }
    long layer = units.get(1).size();
    long bound = state + 2 * blockSize(dtype, layer) + blockSize(DType.F32, layer);
    long activations = 160 << 10; // of two tokens a rank: a sixth of a layer's gradient
    assertThat(ofNewRun).isBetween(state, bound + activations);
    assertThat(ofResumedRun).isBetween(state, bound + activations);
  }

  @ParameterizedTest
  @CsvSource({
    "1, 0, 0, NONE, F32",
    "2, 3, 0, RECOMPUTE, BF16",
    "2, 1, 100, NONE, F32",
    "2, 2, 100, OFFLOAD, F32"
  })
  void theEstimateIsCloseToThePeak(int ranks, int zero, int tile, Saving saving, DType dtype)
      throws IOException {
    var setup = new ParallelSetup(ranks, 1, zero, Strategy.ULYSSES, tile, saving);
    TrainingRecipe recipe = recipe(1024, dtype, 1);
    var plan =
        new TrainingRun.Plan(
            StartingPoint.ofModel(config(folder, 32, 96, 3)),
            recipe,
            setup.execution(),
            Optional.empty(),
            0);

    List<Long> estimates =
        Ranks.call(
            ranks,
            world -> {
              try (var run = new TrainingRun(world, inStep(world), plan)) {
                return run.peakBytes();
              }
            });

    assertThat(Collections.max(estimates)).isCloseTo(peakBytes(setup, plan), withinPercentage(20));
  }

  static LongStream seeds() {
    long peaksInTheOptimizer = new Random(1798619015).longs().skip(7).findFirst().orElseThrow();
    return LongStream.concat(
        LongStream.of(peaksInTheOptimizer),
        new Random(Long.getLong("ulysses4j.test.seed", 1))
            .longs(Boolean.getBoolean("ulysses4j.test.long") ? 40 : 1));
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void thePlannersPeakIsWithinATenthForEveryStrategy(long seed) throws IOException {
    var random = new Random(seed);
    for (Strategy strategy : Strategy.values()) {
      int group = random.nextInt(1, 5);
      int groups = random.nextInt(1, 3);
      int tile = random.nextBoolean() ? 0 : random.nextInt(20, 200);
      Saving saving = List.of(Saving.values()).get(random.nextInt(3));
      var setup =
          new ParallelSetup(group * groups, groups, random.nextInt(4), strategy, tile, saving);
      DType dtype = random.nextBoolean() ? DType.F32 : DType.BF16;
      var recipe =
          new TrainingRecipe(
              List.of(),
              false,
              0,
              random.nextInt(100, 400),
              random.nextInt(1, 3),
              1,
              1,
              dtype,
              TrainingRecipe.DEFAULT.optimizer());
      Path config =
          config(folder, 8 * random.nextInt(2, 7), random.nextInt(16, 100), random.nextInt(1, 5));
      StartingPoint origin = StartingPoint.ofModel(config);
      Scheme scheme = setup.scheme();
      TrainingJob job = setup.execution().training(origin.model().config(), recipe, setup.ranks());

      double predicted =
          StepCost.of(Hardware.named("h100").with("device.gpu", 0), job, scheme).peakBytes();

      var plan = new TrainingRun.Plan(origin, recipe, setup.execution(), Optional.empty(), 0);
      assertThat(predicted)
          .as("%s; %s; %s", setup, recipe, Files.readString(config))
          .isCloseTo((double) peakBytes(setup, plan), withinPercentage(10));
    }
  }

  private static long blockSize(DType dtype, long elements) {
    return MemoryPool.blockSize(elements * dtype.byteSize());
  }

  private static long peakBytes(ParallelSetup setup, TrainingRun.Plan plan) {
    return Collections.max(
        Ranks.call(
            setup.ranks(),
            world -> {
              train(world, plan, _ -> {});
              return world.device().memory().peakBytes();
            }));
  }
}
