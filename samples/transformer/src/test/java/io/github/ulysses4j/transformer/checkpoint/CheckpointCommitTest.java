package io.github.ulysses4j.transformer.checkpoint;

import static io.github.ulysses4j.transformer.run.TestRuns.config;
import static io.github.ulysses4j.transformer.run.TestRuns.plan;
import static io.github.ulysses4j.transformer.run.TestRuns.train;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatCode;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.transformer.run.TrainingRun;
import io.github.ulysses4j.transformer.train.ParallelSetup;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.function.LongConsumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class CheckpointCommitTest {
  @TempDir Path folder;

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
        plan(
            StartingPoint.ofModel(config(folder, 8, 8, 1)),
            ParallelSetup.ALONE,
            DType.F32,
            3,
            saved);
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
        plan(
            StartingPoint.ofModel(config(folder, 8, 8, 1)),
            ParallelSetup.ALONE,
            DType.F32,
            1,
            saved);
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
    Path config = Files.move(config(folder, 8, 8, 1), source.resolve("config.json"));
    Files.writeString(source.resolve("generation_config.json"), "{\"top_k\": 7}");
    Path saved = folder.resolve("saved");
    TrainingRun.Plan plan =
        plan(StartingPoint.ofModel(config), ParallelSetup.ALONE, DType.F32, 2, saved);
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
        plan(
            StartingPoint.ofModel(config(folder, 8, 8, 1)),
            ParallelSetup.ALONE,
            DType.F32,
            2,
            saved);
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
        plan(
            StartingPoint.ofModel(config(folder, 8, 8, 1)),
            ParallelSetup.ALONE,
            DType.F32,
            1,
            saved);
    Path older = saved.resolve("model-step0-00001-of-00003.safetensors");
    if (!isFirst) {
      Ranks.run(1, world -> train(world, plan, _ -> {}));
      Files.writeString(older, "the user's copy");
    }
    MetadataFiles description = MetadataFiles.of(plan.origin(), true);
    Path unfinished = saved.resolve("training/means-step2-00001-of-00003.safetensors");
    try (var killed =
        CheckpointCommitter.claim(saved, CheckpointManifest.find(saved), description)) {
      killed.beginSave(2);
      Files.writeString(unfinished, "a part of step 2");
    }

    CheckpointCommitter.claim(saved, CheckpointManifest.find(saved), description).close();

    assertThat(unfinished).doesNotExist();
    assertThat(Files.exists(older)).isEqualTo(!isFirst);
    assertThat(Files.exists(saved.resolve("training/state-step1.json"))).isEqualTo(!isFirst);
  }
}
