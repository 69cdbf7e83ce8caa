package io.github.ulysses4j.transformer.run;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.transformer.checkpoint.StartingPoint;
import io.github.ulysses4j.transformer.train.FailTogether;
import io.github.ulysses4j.transformer.train.ParallelSetup;
import io.github.ulysses4j.transformer.train.TrainingRecipe;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.function.LongConsumer;
import java.util.function.Supplier;

/** Makes and runs small training runs. */
public final class TestRuns {
  private static final int VOCABULARY = 1024;

  private TestRuns() {}

  /** A stand-in that suffices for one rank, and for several ranks if none is refused. */
  public static FailTogether inStep(Communicator world) {
    return new FailTogether() {
      @Override
      public <T> T get(Supplier<T> step) {
        T result = step.get();
        world.barrier().await();
        return result;
      }
    };
  }

  public static void train(Communicator world, TrainingRun.Plan plan, LongConsumer afterSave) {
    train(world, plan, () -> {}, afterSave);
  }

  public static void train(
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

  public static TrainingRun.Plan plan(
      StartingPoint origin, ParallelSetup setup, DType dtype, long steps, Path save) {
    TrainingRecipe recipe = recipe(2 * setup.ranks(), dtype, steps);
    return new TrainingRun.Plan(origin, recipe, setup.execution(), Optional.of(save), 1);
  }

  public static TrainingRecipe recipe(int seq, DType dtype, long steps) {
    return new TrainingRecipe(
        List.of(), false, 0, seq, 1, 1, steps, dtype, TrainingRecipe.DEFAULT.optimizer());
  }

  public static Path config(Path folder, int hidden, int inner, int layers) throws IOException {
    return Files.writeString(
        folder.resolve("config.json"),
        """
        {"model_type": "llama", "vocab_size": %d, "hidden_size": %d, "intermediate_size": %d,
         "num_hidden_layers": %d, "num_attention_heads": 4}
        """
            .formatted(VOCABULARY, hidden, inner, layers));
  }
}
