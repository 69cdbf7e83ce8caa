package io.github.ulysses4j.transformer.train;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Safetensors;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.data.PackedRow;
import io.github.ulysses4j.transformer.files.ModelFolder;
import io.github.ulysses4j.transformer.model.ModelContext;
import io.github.ulysses4j.transformer.model.Parameter;
import io.github.ulysses4j.transformer.model.ShardedTransformer;
import io.github.ulysses4j.transformer.train.Trainer.Outcome;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URI;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import java.util.function.DoubleUnaryOperator;
import java.util.function.IntFunction;

/** A folder of {@code model-cases}, and the comparison of one rank's results with its own. */
final class ModelCase {
  static final List<String> NAMES =
      List.of("tiny-llama", "tiny-qwen2", "tiny-qwen3", "tiny-mistral", "tiny-yarn", "tiny-biased");
  static final ShardedTransformer.Observer IGNORING = new ShardedTransformer.Observer() {};

  /** The gradient's tolerance is a fraction of its tensor's largest value. */
  private record Tolerance(double logits, double loss, double gradient) {}

  private static final Tolerance F32 = new Tolerance(1e-4, 1e-4, 1e-4);

  /** Adam magnifies the error of a gradient near 0. */
  private static final double FINAL_WEIGHTS = 1e-3;

  private static final Map<String, ModelCase> LOADED = new ConcurrentHashMap<>();

  final ModelFolder model;
  private final Path folder;
  private final JsonObject reference;
  private final int[] ids;

  /** Reads a case once. It never changes, so all ranks and tests share it. */
  static ModelCase named(String name) {
    return LOADED.computeIfAbsent(name, ModelCase::new);
  }

  private ModelCase(String name) {
    folder = Path.of(URI.create(ModelCase.class.getResource("/model-cases/" + name).toString()));
    model = ModelFolder.open(folder);
    reference = JsonObject.read(folder.resolve("reference.json"));
    ids = ints(reference, "input_ids");
  }

  boolean hasSteps() {
    return reference.has("training");
  }

  /** Checks logits, losses and gradients, whole and packed, and then some AdamW steps. */
  void check(Communicator world, ParallelSetup setup, int steps) {
    onRank(
        world,
        setup,
        DType.F32,
        rank -> {
          if (setup.strategy() != Strategy.COLAI) {
            rank.checkPacked();
          }
          Outcome first = rank.checkWhole(F32);
          if (hasSteps()) {
            rank.checkSteps(first, steps);
          }
        });
  }

  /** Allows twice PyTorch's own error in bf16. The loss's tolerance follows from the logits'. */
  void checkBf16(Communicator world, ParallelSetup setup) {
    JsonObject peer = reference.object("pytorch_error").object("bfloat16");
    double logits = 2 * peer.number("logits_max_abs");
    var tolerance =
        new Tolerance(
            logits,
            logits / Math.sqrt(ids.length),
            2 * peer.number("grad_max_abs_over_tensor_max"));
    onRank(world, setup, DType.BF16, rank -> rank.checkWhole(tolerance));
  }

  private void onRank(Communicator world, ParallelSetup setup, DType dtype, Consumer<Rank> body) {
    try (var tensors = Safetensors.open(folder.resolve("reference.safetensors"))) {
      var _ =
          setup.train(
              world,
              model,
              ParallelSetup.recipe(ids.length, 1, 1, dtype),
              (trainer, context) -> {
                body.accept(new Rank(trainer, context, tensors));
                return true;
              });
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static int[] ints(JsonObject json, String name) {
    return json.list(name).stream().mapToInt(value -> ((Number) value).intValue()).toArray();
  }

  private static double largestDifference(float[] found, double scale, float[] expected, int at) {
    double largest = 0;
    for (int i = 0; i < found.length; i++) {
      largest = Math.max(largest, Math.abs(found[i] * scale - expected[at + i]));
    }
    return largest;
  }

  /** Every data group takes the same row, which leaves the mean as it is. */
  private final class Rank {
    private final Trainer trainer;
    private final ModelContext context;
    private final Safetensors tensors;
    private final List<PackedRow> whole = List.of(PackedRow.of(ids, ids, 0, ids.length));

    Rank(Trainer trainer, ModelContext context, Safetensors tensors) {
      this.trainer = trainer;
      this.context = context;
      this.tensors = tensors;
    }

    Outcome checkWhole(Tolerance tolerance) {
      float[] expected = tensors.get("logits").toFloatArray();
      int width = model.config().vocabulary();
      var errors = new ArrayList<Double>();
      var observer =
          new ShardedTransformer.Observer() {
            @Override
            public void logits(long firstToken, Tensor logits) {
              float[] all = logits.toFloatArray();
              for (int row = 0; row < logits.size(0); row++) {
                int position = (int) context.layout().position(context.rank(), firstToken + row);
                float[] found = Arrays.copyOfRange(all, row * width, (row + 1) * width);
                errors.add(largestDifference(found, 1, expected, position * width));
              }
            }
          };
      Outcome outcome = trainer.computeGradients(whole, observer);
      checkPass(outcome, reference, "grad.", tolerance);
      assertThat(errors).hasSize((int) context.tokens());
      assertThat(Collections.max(errors)).as("logits").isLessThan(tolerance.logits());
      return outcome;
    }

    void checkPacked() {
      JsonObject packed = reference.object("packed");
      long[] boundaries = Arrays.stream(ints(packed, "cu_seqlens")).asLongStream().toArray();
      List<PackedRow> rows = List.of(PackedRow.of(ids, ints(packed, "labels"), boundaries));
      checkPass(trainer.computeGradients(rows, IGNORING), packed, "packed.grad.", F32);
    }

    private void checkPass(Outcome outcome, JsonObject json, String prefix, Tolerance tolerance) {
      assertThat(outcome.loss())
          .as("loss")
          .isCloseTo(json.number("loss"), within(tolerance.loss()));
      assertThat(outcome.norm())
          .isCloseTo(json.number("grad_norm"), withinPercentage(100 * tolerance.gradient()));
      compare(
          prefix,
          unit -> trainer.layers().get(unit).gradientShard(),
          1.0 / (double) outcome.labels(),
          largest -> largest * tolerance.gradient());
    }

    /** The first step uses the gradients that {@link #checkWhole} left. */
    void checkSteps(Outcome first, int steps) {
      List<?> losses = reference.object("training").list("losses");
      List<?> norms = reference.object("training").list("grad_norms");
      for (int step = 0; step < steps; step++) {
        Outcome outcome = step == 0 ? first : trainer.computeGradients(whole, IGNORING);
        assertThat(outcome.loss())
            .as("loss of step %d", step + 1)
            .isCloseTo(((Number) losses.get(step)).doubleValue(), within(F32.loss()));
        assertThat(outcome.norm())
            .isCloseTo(
                ((Number) norms.get(step)).doubleValue(), withinPercentage(100 * F32.gradient()));
        trainer.update(step + 1, outcome);
      }
      if (steps == losses.size()) {
        compare("final.", unit -> trainer.layers().get(unit).shard(), 1, _ -> FINAL_WEIGHTS);
      }
    }

    /** Compares this rank's part of every parameter. */
    private void compare(
        String prefix, IntFunction<Tensor> shards, double scale, DoubleUnaryOperator allowed) {
      var unchecked = new TreeSet<>(tensors.names());
      for (int unit = 0; unit < trainer.units().size(); unit++) {
        float[] shard = shards.apply(unit).toFloatArray();
        int first = (int) trainer.layers().get(unit).shardStart();
        for (Parameter parameter : trainer.units().get(unit).parameters()) {
          String name = prefix + parameter.name();
          unchecked.remove(name);
          float[] expected = tensors.get(name).toFloatArray();
          int from = Math.clamp(parameter.start() - first, 0, shard.length);
          int to = Math.clamp(parameter.end() - first, 0, shard.length);
          float[] found = Arrays.copyOfRange(shard, from, to);
          double largest = largestDifference(expected, 0, expected, 0);
          assertThat(
                  largestDifference(found, scale, expected, first + from - (int) parameter.start()))
              .as(name)
              .isLessThan(allowed.applyAsDouble(largest));
        }
      }
      assertThat(unchecked).noneMatch(name -> name.startsWith(prefix));
    }
  }
}
