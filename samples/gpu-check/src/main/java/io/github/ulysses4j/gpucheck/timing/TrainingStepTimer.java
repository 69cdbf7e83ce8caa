package io.github.ulysses4j.gpucheck.timing;

import static java.util.Map.entry;

import io.github.ulysses4j.gpucheck.process.ChildJson;
import io.github.ulysses4j.gpucheck.process.GpuMachine;
import io.github.ulysses4j.gpucheck.process.JsonLineProcess.Failure;
import io.github.ulysses4j.gpucheck.process.ProcessResult;
import io.github.ulysses4j.gpucheck.process.Status;
import io.github.ulysses4j.gpucheck.workload.ExpectedKernels;
import io.github.ulysses4j.gpucheck.workload.ProblemSpec;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Random;

/**
 * Times a training step in bf16 with f32 master weights and AdamW, on one batch row. At 32:8 heads
 * of 128 the model has four of Llama-3-8B's layers. Its vocabulary is only 32K, so that the head
 * does not outweigh so few layers.
 */
record TrainingStepTimer(TimingPoint point, GpuMachine machine) {
  private static final int STEPS = 8;
  private static final int WARM_STEPS = 4;

  Path writeConfig() throws IOException {
    ProblemSpec problem = point.problem(machine.emulator());
    int width = problem.heads() * problem.dim();
    return write(
        "train-config.json",
        Map.ofEntries(
            entry("model_type", "llama"),
            entry("num_hidden_layers", layers(machine.emulator())),
            entry("hidden_size", width),
            entry("intermediate_size", inner(width)),
            entry("num_attention_heads", problem.heads()),
            entry("num_key_value_heads", problem.kvHeads()),
            entry("max_position_embeddings", problem.queries()),
            entry("vocab_size", vocabulary(machine.emulator()))));
  }

  /** Runs {@code ulysses train}, whose steps wait for the GPU and so need no CUDA events. */
  TimingResponse timeOurs(KernelVariant variant, Duration limit)
      throws Failure, IOException, InterruptedException {
    int tokens = point.problem(machine.emulator()).queries();
    int vocabulary = vocabulary(machine.emulator());
    int[] ids = new Random(1).ints(tokens, 0, vocabulary).toArray();
    Path data = write("train-row.jsonl", Map.of("input_ids", ids));
    String words = "train --device cuda --ranks 1 --dtype bf16 --lr 1e-5 --json --steps " + STEPS;
    List<String> command =
        variant.jvm().ulysses(words, "--seq", tokens, "--model", writeConfig(), "--data", data);
    ProcessResult exit = machine.run("timing.%s.train".formatted(variant.name()), command, limit);
    if (!exit.succeeded()) {
      throw new Failure(exit.status(), exit.explanation());
    }
    if (exit.err().contains(ExpectedKernels.FALLBACK_WARNING)) {
      throw new Failure(Status.FAILED, exit.err().strip());
    }
    var steps = ChildJson.objectsIn(exit.out());
    List<Double> losses = steps.stream().map(step -> ChildJson.number(step, "loss")).toList();
    // With random weights the loss starts near log(vocabulary). Repeating one row must lower it.
    if (steps.size() != STEPS
        || !(Math.abs(losses.getFirst() - Math.log(vocabulary)) < 2)
        || !(losses.getLast() < losses.getFirst())) {
      throw new Failure(Status.FAILED, "The model did not learn its row. The losses are " + losses);
    }
    List<Double> seconds =
        steps.stream().skip(WARM_STEPS).map(step -> ChildJson.number(step, "seconds")).toList();
    return new TimingResponse("train", seconds, 0, List.of(), "");
  }

  /** Returns the FLOPs of a step's matrix products and attention, without any recomputation. */
  static double flops(ProblemSpec attention, boolean small) {
    int width = attention.heads() * attention.dim();
    int kvWidth = attention.kvHeads() * attention.dim();
    double ofLayer = width * (2.0 * width + 2.0 * kvWidth + 3.0 * inner(width));
    double weights = layers(small) * ofLayer + (double) width * vocabulary(small);
    return 6 * weights * attention.queries()
        + layers(small) * (attention.forwardFlops() + attention.backwardFlops());
  }

  private static int layers(boolean small) {
    return small ? 1 : 4;
  }

  private static int inner(int width) {
    return width * 7 / 2;
  }

  private static int vocabulary(boolean small) {
    return small ? 64 : 32 << 10;
  }

  private Path write(String name, Object json) throws IOException {
    return Files.writeString(machine.children().file(name), ChildJson.MAPPER.asString(json));
  }
}
