package io.github.ulysses4j.transformer.plan;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.CostModel;
import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.attention.LayerCost;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.model.ModelConfig;
import io.github.ulysses4j.transformer.model.PassOptions;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.Scanner;

/** A row of published-times.csv, which explains the fields, and the prediction for it. */
record PublishedTime(
    String source,
    String work,
    Hardware hardware,
    int gpus,
    Scheme scheme,
    long seq,
    AttentionShape shape,
    AttentionOptions mask,
    double seconds) {
  /** The one constant that is fitted to a source. Both papers had older kernels. */
  private static final Map<String, Double> KERNEL_EFFICIENCY =
      Map.of("ulysses-paper", 0.46, "distflash-paper", 0.9);

  static List<PublishedTime> read() throws IOException {
    return Files.readAllLines(Path.of("src/test/resources/published-times.csv")).stream()
        .filter(line -> !line.startsWith("#"))
        .map(line -> parse(new Scanner(line).useDelimiter(",").useLocale(Locale.ROOT)))
        .toList();
  }

  private static PublishedTime parse(Scanner row) {
    String source = row.next();
    String work = row.next();
    Hardware hardware = Hardware.named(row.next());
    int gpus = row.nextInt();
    double efficiency = KERNEL_EFFICIENCY.getOrDefault(source, 1.0);
    hardware =
        hardware
            .with("network.bandwidth", row.nextDouble() * hardware.get("network.bandwidth"))
            .with("attention.forward", efficiency * hardware.get("attention.forward"))
            .with("attention.backward", efficiency * hardware.get("attention.backward"));
    Scheme scheme = Scheme.of(Strategy.valueOf(row.next().toUpperCase(Locale.ROOT)));
    int ring = row.nextInt();
    scheme = ring > 0 ? scheme.withRingSize(ring) : scheme;
    scheme = row.next().equals("contiguous") ? scheme.withContiguousLayout() : scheme;
    long seq = row.nextLong();
    int batch = row.nextInt();
    int heads = row.nextInt();
    int kvHeads = row.nextInt();
    var shape = AttentionShape.of(DType.BF16, batch, heads, row.nextInt()).withKvHeads(kvHeads);
    var mask = row.next().equals("causal") ? AttentionOptions.causal() : AttentionOptions.full();
    return new PublishedTime(
        source, work, hardware, gpus, scheme, seq, shape, mask, row.nextDouble());
  }

  boolean isTrainingStep() {
    return ModelCatalog.named(work).isPresent();
  }

  double predicted() {
    if (isTrainingStep()) {
      return predictedStep(hardware, PricedStack.PUBLISHED);
    }
    LayerCost cost =
        CostModel.of(hardware, gpus)
            .asPublished()
            .layer(scheme, shape, scheme.layout(seq, gpus), mask);
    return (work.equals("backward") ? 0 : cost.forward().seconds())
        + (work.equals("forward") ? 0 : cost.backward().seconds());
  }

  double predictedStep(Hardware on, PricedStack stack) {
    var sizes = new JsonObject(work, ModelCatalog.named(work).orElseThrow().json()).fields();
    sizes.putAll(
        Map.of(
            "num_attention_heads",
            shape.heads(),
            "num_key_value_heads",
            shape.kvHeads(),
            "head_dim",
            shape.dim()));
    TrainingJob job =
        recomputing(
            ModelConfig.of(new JsonObject(work, sizes)), seq, gpus, (int) shape.batch(), false);
    return new Planner(on, job, stack, Optional.of(scheme)).candidates().getFirst().seconds();
  }

  /** Returns the job of {@code plan --recompute}. */
  static TrainingJob recomputing(
      ModelConfig config, long seq, int gpus, int rows, boolean offload) {
    var passOptions = new PassOptions(DType.BF16, OptionalInt.empty(), true, false);
    return new TrainingJob(
        config, seq, new TrainingJob.Mesh(gpus, 1, rows, 1), passOptions, 3, offload);
  }

  @Override
  public String toString() {
    return "%s: %s, %s on %d GPUs, %d tokens, %s, %s"
        .formatted(source, work, scheme, gpus, seq, shape, mask);
  }
}
