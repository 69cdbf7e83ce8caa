package io.github.ulysses4j.transformer.train;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.transformer.data.PackedRow;
import io.github.ulysses4j.transformer.files.ModelFolder;
import io.github.ulysses4j.transformer.model.OffloadStore;
import io.github.ulysses4j.transformer.model.RandomWeights;
import io.github.ulysses4j.transformer.train.ParallelSetup.Saving;
import io.github.ulysses4j.transformer.train.Trainer.Outcome;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.Random;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Bugs that other trainers have had, each on an input small enough to isolate it. */
class TrainerTest {
  private static final int X = PackedRow.IGNORED;
  private static final ModelFolder MODEL = ModelCase.named("tiny-yarn").model;

  /** The outcome of a step, and its raw gradient: all units, from all ranks. */
  private record Step(Outcome outcome, List<Float> gradient) {}

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 2, 3})
  void ranksWithOneAndThreeLabelsGiveOneRanksGradient(int zero) {
    var row = PackedRow.of(ids(8, 1), new int[] {X, X, 9, X, X, 4, 7, 1}, 0, 8);

    Step step = assertSameAsOneRank(ParallelSetup.of(2, 1, zero), 1, 1, row);

    assertThat(step.outcome().labels()).isEqualTo(4);
  }

  @Test
  void aRankWithNoLabelsStillGetsGradientsForItsKeys() {
    var row = PackedRow.of(new int[] {0, 1, 2, 3}, new int[] {X, X, X, 3}, 0, 4);

    Step step = assertSameAsOneRank(ParallelSetup.of(2, 1, 3), 1, 1, row);

    List<Float> embeddingOfFirstToken = step.gradient().subList(0, MODEL.config().hidden());
    assertThat(embeddingOfFirstToken).doesNotContain(0f);
  }

  @Test
  void noLabelsAtAllGiveALossOfZero() {
    Step step =
        step(
            ParallelSetup.of(2, 1, 3), 1, 1, PackedRow.of(ids(4, 1), new int[] {X, X, X, X}, 0, 4));

    assertThat(step.outcome()).isEqualTo(new Outcome(0, 0, 0));
    assertThat(step.gradient()).allMatch(value -> value == 0);
  }

  @ParameterizedTest
  @CsvSource({"4, 2, 1, 2", "4, 2, 2, 1", "2, 1, 2, 2", "3, 1, 1, 4", "4, 4, 1, 1"})
  void groupsBatchesAndPassesOfDifferentRowsAreOneBatch(
      int ranks, int groups, int batch, int accumulate) {
    PackedRow[] rows = {
      PackedRow.of(ids(9, 1), ids(9, 1), 0, 9),
      PackedRow.of(ids(9, 2), ids(9, 2), 0, 2, 9),
      PackedRow.of(ids(9, 3), new int[] {X, X, X, X, X, X, X, 5, 6}, 0, 9),
      PackedRow.of(ids(9, 4), ids(9, 5), 0, 5, 6, 9)
    };

    var _ = assertSameAsOneRank(ParallelSetup.of(ranks, groups, 3), batch, accumulate, rows);
  }

  @ParameterizedTest
  @CsvSource({"2, 9", "4, 3"})
  void ranksWithFewerTilesOrNoTokensMakeTheSameCalls(int ranks, int length) {
    for (Saving saving : Saving.values()) {
      var row = PackedRow.of(ids(length, 1), ids(length, 1), 0, length);

      var _ =
          assertSameAsOneRank(
              new ParallelSetup(ranks, 1, 3, Strategy.ULYSSES, 4, saving), 1, 1, row);
    }
  }

  @Test
  void recomputationNeverRepeatsAttention() {
    var row = PackedRow.of(ids(9, 1), ids(9, 1), 0, 9);
    var forwards = new AtomicInteger();
    Ranks.run(
        1,
        world -> {
          LocalAttention real = LocalAttention.on(world.device());
          var counting =
              new LocalAttention() {
                @Override
                public void forward(AttentionCall call, AttentionOutput output) {
                  forwards.incrementAndGet();
                  real.forward(call, output);
                }

                @Override
                public void backward(
                    AttentionCall call,
                    Tensor dout,
                    Tensor lse,
                    Tensor delta,
                    Gradients into,
                    boolean adds) {
                  real.backward(call, dout, lse, delta, into, adds);
                }
              };
          var execution =
              new ExecutionConfig(
                  1,
                  0,
                  group -> SequenceParallelAttention.ulysses(group).withLocalAttention(counting),
                  OptionalInt.empty(),
                  true,
                  Optional.empty(),
                  false);
          TrainingRecipe recipe = ParallelSetup.recipe(9, 1, 1, DType.F32);
          try (var mesh = TrainingMesh.of(world, 1);
              var storage = OffloadStore.on(world.device());
              var trainer =
                  new Trainer(
                      mesh, mesh.context(MODEL.config(), recipe, execution), recipe, 0, storage)) {
            trainer.optimizer().load(AdamW.Part.WEIGHT, new RandomWeights(MODEL.config(), 0));
            assertThat(trainer.computeGradients(List.of(row), ModelCase.IGNORING).norm())
                .isPositive();
          }
        });

    assertThat(forwards).hasValue(MODEL.config().layers());
  }

  @Test
  void theRateRisesAndThenFallsAsACosine() {
    var optimizer = new TrainingRecipe.Optimizer(2, 0.9, 0.95, 1e-8, 0, 0, 2, true);
    var recipe = new TrainingRecipe(List.of(), false, 0, 2, 1, 1, 5, DType.F32, optimizer);

    assertThat(LongStream.rangeClosed(1, 5).mapToDouble(recipe::rateAt).toArray())
        .containsExactly(new double[] {1, 2, 2, 1.5, 0.5}, within(1e-12));
    assertThat(TrainingRecipe.DEFAULT.rateAt(300)).isEqualTo(TrainingRecipe.DEFAULT.rateAt(1));
  }

  private static Step assertSameAsOneRank(
      ParallelSetup setup, int batch, int accumulate, PackedRow... rows) {
    Step expected = step(ParallelSetup.ALONE, rows.length, 1, rows);
    Step found = step(setup, batch, accumulate, rows);
    assertThat(found.outcome().labels()).isEqualTo(expected.outcome().labels());
    assertThat(found.outcome().loss()).isCloseTo(expected.outcome().loss(), within(1e-5));
    assertThat(found.outcome().norm()).isCloseTo(expected.outcome().norm(), withinPercentage(1e-3));
    assertThat(found.gradient()).hasSameSizeAs(expected.gradient());
    double error =
        IntStream.range(0, found.gradient().size())
            .mapToDouble(i -> Math.abs(found.gradient().get(i) - expected.gradient().get(i)))
            .reduce(0, Math::max);
    assertThat(error).isLessThan(1e-5 * Collections.max(expected.gradient()));
    return found;
  }

  private static Step step(ParallelSetup setup, int batch, int accumulate, PackedRow... rows) {
    TrainingRecipe recipe =
        ParallelSetup.recipe(rows[0].ids().length, batch, accumulate, DType.F32);
    List<Part> parts =
        Ranks.call(
            setup.ranks(),
            world ->
                setup.train(world, MODEL, recipe, (trainer, _) -> Part.of(trainer, recipe, rows)));
    var gradient = new ArrayList<Float>();
    for (int unit = 0; unit < parts.getFirst().units().size(); unit++) {
      for (Part part : parts) {
        assertThat(part.outcome()).isEqualTo(parts.getFirst().outcome());
        for (float value : part.units().get(unit)) {
          gradient.add(value);
        }
      }
    }
    return new Step(parts.getFirst().outcome(), gradient);
  }

  private record Part(Outcome outcome, List<float[]> units) {
    static Part of(Trainer trainer, TrainingRecipe recipe, PackedRow... rows) {
      List<PackedRow> mine = trainer.mesh().takeRows(List.of(rows).iterator()::next, recipe);
      return new Part(
          trainer.computeGradients(mine, ModelCase.IGNORING),
          trainer.layers().stream()
              .map(layer -> layer.distinctPart(layer.gradientShard()).toFloatArray())
              .toList());
    }
  }

  private static int[] ids(int count, long seed) {
    return new Random(seed).ints(count, 0, MODEL.config().vocabulary()).toArray();
  }
}
