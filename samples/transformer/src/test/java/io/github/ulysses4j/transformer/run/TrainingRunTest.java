package io.github.ulysses4j.transformer.run;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatCode;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.MemoryPool;
import io.github.ulysses4j.transformer.checkpoint.CheckpointCommitter;
import io.github.ulysses4j.transformer.checkpoint.MetadataFiles;
import io.github.ulysses4j.transformer.model.ParameterGroup;
import io.github.ulysses4j.transformer.plan.StepCost;
import io.github.ulysses4j.transformer.plan.TrainingJob;
import io.github.ulysses4j.transformer.train.CheckpointManifest;
import io.github.ulysses4j.transformer.train.FailTogether;
import io.github.ulysses4j.transformer.train.ParallelSetup;
import io.github.ulysses4j.transformer.train.ParallelSetup.Saving;
import io.github.ulysses4j.transformer.train.StartingPoint;
import io.github.ulysses4j.transformer.train.StepReport;
import io.github.ulysses4j.transformer.train.TrainingRecipe;
import io.github.ulysses4j.transformer.train.TrainingRun;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.Random;
import java.util.function.LongConsumer;
import java.util.function.Supplier;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

class TrainingRunTest {
  private static final int VOCABULARY = 1024;

  @TempDir Path folder;

  /** Units and their shards are just under powers of two, so the pool rounds off little. */
  @ParameterizedTest
  @CsvSource({"F32, 4", "BF16, 4", "F32, 2"})
  void stageThreeHoldsItsShareTwoLayersAndOneGradient(DType dtype, int ranks) throws IOException {
    StartingPoint origin = StartingPoint.ofModel(config(128, 508, 6));
    Path saved = folder.resolve("saved");
    ParallelSetup spread = ParallelSetup.of(ranks, 1, 3);

    long ofNewRun = peakBytes(spread, plan(origin, spread, dtype, 1, saved));
    StartingPoint resumed = StartingPoint.resuming(CheckpointManifest.find(saved).orElseThrow());
    long ofResumedRun = peakBytes(spread, plan(resumed, spread, dtype, 2, saved));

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
    var spread = new ParallelSetup(ranks, 1, zero, Strategy.ULYSSES, tile, saving);
    TrainingRecipe recipe = recipe(1024, dtype, 1);
    var plan =
        new TrainingRun.Plan(
            StartingPoint.ofModel(config(32, 96, 3)),
            recipe,
            spread.execution(),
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

    assertThat(Collections.max(estimates)).isCloseTo(peakBytes(spread, plan), withinPercentage(20));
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
      var spread = new ParallelSetup(group * groups, groups, random.nextInt(4), strategy, tile, saving);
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
      Path config = config(8 * random.nextInt(2, 7), random.nextInt(16, 100), random.nextInt(1, 5));
      StartingPoint origin = StartingPoint.ofModel(config);
      Scheme scheme = spread.scheme();
      TrainingJob job =
          spread.execution().training(origin.model().config(), recipe, spread.ranks());

      double predicted =
          StepCost.of(Hardware.named("h100").with("device.gpu", 0), job, scheme).peakBytes();

      var plan = new TrainingRun.Plan(origin, recipe, spread.execution(), Optional.empty(), 0);
      assertThat(predicted)
          .as("%s; %s; %s", spread, recipe, Files.readString(config))
          .isCloseTo((double) peakBytes(spread, plan), withinPercentage(10));
    }
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "model-step2-00001-of-00003.safetensors",
        "training/squares-step2-00003-of-00003.safetensors",
        "training/state-step2.json"
      })
  void aSaveThatFailsLeavesTheLastCheckpointWhole(String blocked) throws IOException {
    Path saved = folder.resolve("saved");
    TrainingRun.Plan plan =
        plan(StartingPoint.ofModel(config(8, 8, 1)), ParallelSetup.ALONE, DType.F32, 3, saved);
    LongConsumer block = _ -> assertThat(saved.resolve(blocked + "/x").toFile().mkdirs()).isTrue();

    assertThatThrownBy(() -> Ranks.run(1, world -> train(world, plan, block)))
        .hasStackTraceContaining("Step 2 was not saved, and any earlier checkpoint");

    CheckpointManifest manifest = CheckpointManifest.find(saved).orElseThrow();
    assertThat(manifest.state().step()).isEqualTo(1);
    assertThatCode(() -> StartingPoint.resuming(manifest).check(0, 1)).doesNotThrowAnyException();
  }

  @Test
  void aSecondRunCannotSaveToTheSameFolder() throws IOException {
    Path saved = folder.resolve("saved");
    TrainingRun.Plan first =
        plan(StartingPoint.ofModel(config(8, 8, 1)), ParallelSetup.ALONE, DType.F32, 1, saved);
    var refusals = new ArrayList<Throwable>();
    LongConsumer intrude =
        _ ->
            refusals.add(
                catchThrowable(
                    () ->
                        CheckpointCommitter.claim(
                            saved,
                            CheckpointManifest.find(saved),
                            MetadataFiles.of(first.origin(), true))));

    Ranks.run(1, world -> train(world, first, intrude));

    assertThat(refusals).singleElement().asString().contains("Another run is saving to");
  }

  @Test
  void everyCheckpointHasTheFilesThatTheRunBeganWith() throws IOException {
    Path source = Files.createDirectory(folder.resolve("source"));
    Path config = Files.move(config(8, 8, 1), source.resolve("config.json"));
    Files.writeString(source.resolve("generation_config.json"), "{\"top_k\": 7}");
    Path saved = folder.resolve("saved");
    TrainingRun.Plan plan = plan(StartingPoint.ofModel(config), ParallelSetup.ALONE, DType.F32, 2, saved);
    Path copy = saved.resolve("generation_config.json");
    LongConsumer lose =
        step -> {
          assertThat(copy).hasContent("{\"top_k\": 7}");
          assertThat(step == 2 || copy.toFile().delete()).isTrue();
        };
    Runnable move = () -> assertThat(source.toFile().renameTo(new File(source + "2"))).isTrue();

    Ranks.run(1, world -> train(world, plan, move, lose));

    assertThat(CheckpointManifest.find(saved).orElseThrow().state().step()).isEqualTo(2);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "config.json",
        "tokenizer.json",
        "model.safetensors",
        "model.safetensors.index.json",
        "model-step1-00001-of-00003.safetensors"
      })
  void aFileThatArrivesDuringTheRunIsKeptUnderAnotherName(String name) throws IOException {
    Path saved = folder.resolve("saved");
    TrainingRun.Plan plan =
        plan(StartingPoint.ofModel(config(8, 8, 1)), ParallelSetup.ALONE, DType.F32, 2, saved);
    Path mine = Files.writeString(folder.resolve("mine"), "{\"mine\": 1}");
    Runnable arrive =
        () -> assertThat(mine.toFile().renameTo(saved.resolve(name).toFile())).isTrue();

    Ranks.run(1, world -> train(world, plan, arrive, _ -> {}));

    assertThat(saved.resolve(name + ".kept1")).hasContent("{\"mine\": 1}");
    StartingPoint resumed = StartingPoint.resuming(CheckpointManifest.find(saved).orElseThrow());
    assertThatCode(() -> resumed.check(0, 1)).doesNotThrowAnyException();
  }

  /** Closing the folder in mid-save leaves what a kill does. */
  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void theNextRunDeletesWhatAKilledSaveWroteAndNoOtherStep(boolean isFirst) throws IOException {
    Path saved = folder.resolve("saved");
    TrainingRun.Plan plan =
        plan(StartingPoint.ofModel(config(8, 8, 1)), ParallelSetup.ALONE, DType.F32, 1, saved);
    Path older = saved.resolve("model-step0-00001-of-00003.safetensors");
    if (!isFirst) {
      Ranks.run(1, world -> train(world, plan, _ -> {}));
      Files.writeString(older, "the user's copy");
    }
    MetadataFiles description = MetadataFiles.of(plan.origin(), true);
    Path unfinished = saved.resolve("training/means-step2-00001-of-00003.safetensors");
    try (var killed = CheckpointCommitter.claim(saved, CheckpointManifest.find(saved), description)) {
      killed.beginSave(2);
      Files.writeString(unfinished, "a part of step 2");
    }

    CheckpointCommitter.claim(saved, CheckpointManifest.find(saved), description).close();

    assertThat(unfinished).doesNotExist();
    assertThat(Files.exists(older)).isEqualTo(!isFirst);
    assertThat(Files.exists(saved.resolve("training/state-step1.json"))).isEqualTo(!isFirst);
  }

  /** Enough for one rank, and for several that meet no refusal. */
  private static FailTogether inStep(Communicator world) {
    return new FailTogether() {
      @Override
      public <T> T get(Supplier<T> step) {
        T result = step.get();
        world.barrier().await();
        return result;
      }
    };
  }

  private static long blockSize(DType dtype, long elements) {
    return MemoryPool.blockSize(elements * dtype.byteSize());
  }

  private static long peakBytes(ParallelSetup spread, TrainingRun.Plan plan) {
    return Collections.max(
        Ranks.call(
            spread.ranks(),
            world -> {
              train(world, plan, _ -> {});
              return world.device().memory().peakBytes();
            }));
  }

  private static void train(Communicator world, TrainingRun.Plan plan, LongConsumer afterSave) {
    train(world, plan, () -> {}, afterSave);
  }

  private static void train(
      Communicator world, TrainingRun.Plan plan, Runnable ready, LongConsumer afterSave) {
    try (var run = new TrainingRun(world, inStep(world), plan)) {
      run.train(
          ready,
          new TrainingRun.Listener() {
            @Override
            public void stepped(StepReport report) {}

            @Override
            public void saved(long step) {
              afterSave.accept(step);
            }
          });
    }
  }

  private static TrainingRun.Plan plan(
      StartingPoint origin, ParallelSetup spread, DType dtype, long steps, Path save) {
    TrainingRecipe recipe = recipe(2 * spread.ranks(), dtype, steps);
    return new TrainingRun.Plan(origin, recipe, spread.execution(), Optional.of(save), 1);
  }

  private static TrainingRecipe recipe(int seq, DType dtype, long steps) {
    return new TrainingRecipe(
        List.of(), false, 0, seq, 1, 1, steps, dtype, TrainingRecipe.DEFAULT.optimizer());
  }

  private Path config(int hidden, int inner, int layers) throws IOException {
    return Files.writeString(
        folder.resolve("config.json"),
        """
        {"model_type": "llama", "vocab_size": %d, "hidden_size": %d, "intermediate_size": %d,
         "num_hidden_layers": %d, "num_attention_heads": 4}
        """
            .formatted(VOCABULARY, hidden, inner, layers));
  }
}
