package io.github.ulysses4j.gpucheck;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** The speed of the kernels on one GPU, beside PyTorch's on the same problem. */
final class Timings {
  static final String PROBLEM = "16,384 causal tokens in bf16, with 2,048 / dim heads, best of 20";

  private static final String OURS = "ulysses4j";

  private Timings() {}

  /**
   * One measurement.
   *
   * @param detail the kernel or PyTorch's version, or why there are no figures
   */
  record Row(
      String name,
      int dim,
      Status status,
      @Nullable Double forwardTflops,
      @Nullable Double backwardTflops,
      String detail) {
    String summary() {
      String figures =
          forwardTflops == null
              ? detail
              : "%.1f TFLOP/s forward, %.1f backward".formatted(forwardTflops, backwardTflops);
      return "%-9s %s at head dim %d: %s".formatted(status, name, dim, figures);
    }
  }

  /** One program to time. */
  record Run(String name, int dim, List<String> command, Map<String, String> environment) {
    Row measure(Children children, Duration limit) throws IOException, InterruptedException {
      Children.Exit exit = children.run(name + "-" + dim, command, environment, limit);
      boolean ours = name.startsWith(OURS);
      JsonNode figures = Json.lastObjectIn(exit.out()).orElse(Json.MAPPER.missingNode());
      if (!exit.succeeded() || !figures.has("forwardGflops")) {
        // PyTorch is only a yardstick: the machine need not have it, or both of its back ends.
        Status failure = exit.timedOut() ? Status.TIMED_OUT : Status.FAILED;
        String why = exit.succeeded() ? "It printed no figures." : exit.explanation();
        return new Row(name, dim, ours ? failure : Status.SKIPPED, null, null, why);
      }
      return new Row(
          name,
          dim,
          Status.PASSED,
          figures.path("forwardGflops").asDouble() / 1000,
          figures.path("backwardGflops").asDouble() / 1000,
          ours ? figures.path("kernel").asText() : "PyTorch " + figures.path("torch").asText());
    }
  }

  /** Returns the runs, ours first. PyTorch finds its own libraries, so it gets no variables. */
  static List<Run> runs(List<String> ulysses, Map<String, String> environment, List<String> peer) {
    var runs = new ArrayList<Run>();
    List<Integer> dims = List.of(128, 64);
    for (int dim : dims) {
      runs.add(new Run(OURS, dim, command(ulysses, "attend --ranks 1 --json", dim), environment));
    }
    for (int dim : dims) {
      for (String backend : List.of("flash", "cudnn")) {
        List<String> command = command(peer, "--backend " + backend, dim);
        runs.add(new Run("torch-" + backend, dim, command, Map.of()));
      }
    }
    return runs;
  }

  /**
   * Returns a run of each Hopper tiling, and of the Ampere kernels, at each head dim.
   *
   * @param ulysses a {@code java} command
   */
  static List<Run> alternatives(List<String> ulysses, Map<String, String> environment) {
    var runs = new ArrayList<Run>();
    for (int dim : List.of(128, 64, 256)) {
      for (String setting : List.of("tiling=0", "tiling=1", "tiling=2", "kernels=ampere")) {
        var program = new ArrayList<>(ulysses);
        program.add(1, "-Dulysses4j.cuda." + setting);
        List<String> command = command(program, "attend --ranks 1 --json", dim);
        runs.add(new Run(OURS + "-" + setting.replace('=', '-'), dim, command, environment));
      }
    }
    return runs;
  }

  private static List<String> command(List<String> program, String first, int dim) {
    String arguments =
        "%s --device cuda --seq 16384 --heads %d --dim %d --dtype bf16 --causal --repeat 20"
            .formatted(first, 2048 / dim, dim);
    return Stream.concat(program.stream(), Stream.of(arguments.split(" "))).toList();
  }
}
