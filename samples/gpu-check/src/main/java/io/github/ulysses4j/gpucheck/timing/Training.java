package io.github.ulysses4j.gpucheck.timing;

import com.fasterxml.jackson.databind.JsonNode;
import io.github.ulysses4j.gpucheck.process.Conversation.Lost;
import io.github.ulysses4j.gpucheck.process.Exit;
import io.github.ulysses4j.gpucheck.process.Json;
import io.github.ulysses4j.gpucheck.process.Machine;
import io.github.ulysses4j.gpucheck.process.Status;
import io.github.ulysses4j.gpucheck.workload.KernelChoice;
import io.github.ulysses4j.gpucheck.workload.Problem;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Random;

/**
 * A training step in bf16 with f32 master weights and AdamW, on one row. At 32:8 heads of 128 the
 * model has four of Llama-3-8B's layers. Its vocabulary is only 32K, so that the logits of {@code
 * transformers} fit the GPU.
 */
record Training(Point point, Machine machine) {
  private static final int STEPS = 8;
  private static final int WARM_STEPS = 4;

  Path writeConfig() throws IOException {
    Problem problem = point.problem(machine.emulator());
    int width = problem.heads() * problem.dim();
    return write(
        "train-config.json",
        Map.of(
            "model_type",
            "llama",
            "num_hidden_layers",
            machine.emulator() ? 1 : 4,
            "hidden_size",
            width,
            "intermediate_size",
            width * 7 / 2,
            "num_attention_heads",
            problem.heads(),
            "num_key_value_heads",
            problem.kvHeads(),
            "max_position_embeddings",
            problem.queries(),
            "vocab_size",
            vocabulary()));
  }

  /** Runs {@code ulysses train}, whose steps end in a wait for the GPU and so need no events. */
  Answer timeOurs(Variant variant, Duration limit) throws Lost, IOException, InterruptedException {
    int tokens = point.problem(machine.emulator()).queries();
    int[] ids = new Random(1).ints(tokens, 0, vocabulary()).toArray();
    Path data = write("train-row.jsonl", Map.of("input_ids", ids));
    String words = "train --device cuda --ranks 1 --dtype bf16 --lr 1e-5 --json --steps " + STEPS;
    List<String> command =
        variant.jvm().ulysses(words, "--seq", tokens, "--model", writeConfig(), "--data", data);
    Exit exit = machine.run("timing.%s.train".formatted(variant.name()), command, limit);
    if (!exit.succeeded()) {
      throw new Lost(exit.timedOut() ? Status.TIMED_OUT : Status.FAILED, exit.explanation());
    }
    if (KernelChoice.tellsOfFallback(exit.err())) {
      throw new Lost(Status.FAILED, exit.err().strip());
    }
    List<JsonNode> steps = exit.out().lines().flatMap(line -> Json.parse(line).stream()).toList();
    List<Double> losses = steps.stream().map(step -> step.path("loss").asDouble()).toList();
    // Random weights guess a little worse than evenly, and the same row again must cost less.
    if (steps.size() != STEPS
        || !(Math.abs(losses.getFirst() - Math.log(vocabulary())) < 2)
        || !(losses.getLast() < losses.getFirst())) {
      throw new Lost(Status.FAILED, "The model did not learn its row. The losses are " + losses);
    }
    List<Double> seconds =
        steps.stream().skip(WARM_STEPS).map(step -> step.path("seconds").asDouble()).toList();
    return new Answer("train", seconds, 0, List.of(), "");
  }

  private int vocabulary() {
    return machine.emulator() ? 64 : 32 << 10;
  }

  private Path write(String name, Object json) throws IOException {
    Path file = machine.children().file(name);
    Json.MAPPER.writeValue(file.toFile(), json);
    return file;
  }
}
