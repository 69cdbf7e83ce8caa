package io.github.ulysses4j.cli.plan;

import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.ranks.CommonOptions;
import io.github.ulysses4j.cli.ranks.LocalHardware;
import io.github.ulysses4j.cli.ranks.RankRunner;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.model.ModelConfig;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;
import java.util.Objects;
import java.util.Optional;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The options of {@code plan} that choose the hardware to predict for. */
final class HardwareOptions {
  private static final String LOCAL = "local";
  private static final int DEFAULT_GPUS = 8;

  /** Measuring one machine with more thread ranks than this adds no information. */
  private static final int MAX_MEASURED_RANKS = 8;

  record Cluster(Hardware hardware, int ranks) {}

  @Option(
      names = "--hardware",
      paramLabel = "NAME|FILE",
      description =
          "a100, h100 (default), h200, b200, mi300x, a file of figures, or local to measure this"
              + " machine.")
  private String name = "h100";

  @Option(
      names = "--kernel-efficiency",
      paramLabel = "X",
      description = "The attention kernel's speed, over the hardware's figure for it (default: 1).")
  private double efficiency = 1;

  @Option(
      names = "--print-hardware",
      description = "Print the hardware's figures as a file for --hardware, and plan nothing.")
  boolean print;

  /** Reads or measures the hardware. After measuring, only the leader's process gets a result. */
  Optional<Cluster> find(
      CommandEnvironment env,
      CommonOptions common,
      ModelConfig config,
      AttentionShape shape,
      @Nullable Integer ranks)
      throws IOException {
    Refusal.require(
        efficiency >= 0.01 && efficiency <= 100,
        "--kernel-efficiency is %s, but it must be from 0.01 to 100. Give 0.5 for half the speed.",
        efficiency);
    Optional<Cluster> cluster =
        isLocal()
            ? measure(env, common, config, shape, ranks)
            : Optional.of(
                new Cluster(read(shape.dtype()), Objects.requireNonNullElse(ranks, DEFAULT_GPUS)));
    return cluster.map(it -> new Cluster(scaled(it.hardware()), it.ranks()));
  }

  boolean isLocal() {
    return name.equalsIgnoreCase(LOCAL);
  }

  private Hardware read(DType dtype) {
    if (Hardware.names().contains(name.toLowerCase(Locale.ROOT))) {
      Refusal.require(
          dtype != DType.F32,
          "--dtype is f32, but the figures of %s are for 16-bit types. Leave it out, or give a file"
              + " with figures for f32.",
          name);
      return Hardware.named(name);
    }
    Path file = Refusal.blaming("--hardware", () -> Path.of(name));
    Refusal.require(
        !name.isEmpty() && Files.exists(file),
        "--hardware is '%s', which is no file. Give one, or %s or %s.",
        name,
        String.join(", ", Hardware.names()),
        LOCAL);
    try {
      return Hardware.read(file);
    } catch (IOException e) {
      throw Refusal.unreadable(file, e);
    } catch (IllegalArgumentException e) {
      throw Refusal.causedBy(e);
    }
  }

  private static Optional<Cluster> measure(
      CommandEnvironment env,
      CommonOptions common,
      ModelConfig config,
      AttentionShape shape,
      @Nullable Integer ranks)
      throws IOException {
    common.ranks =
        ranks == null || env.launcherSetsRanks() ? null : Math.min(ranks, MAX_MEASURED_RANKS);
    try (var runner = RankRunner.open(env, common);
        var progress = Progress.start(env)) {
      return runner.call(
          context -> {
            context.tell(runner.deployment().notices());
            if (context.isLeader()) {
              progress.begin("measuring", 0);
            }
            Hardware hardware = LocalHardware.measure(context, config, shape, common.memoryLimit);
            int planned = Objects.requireNonNullElse(ranks, context.world().size());
            return context.isLeader()
                ? Optional.of(new Cluster(hardware, planned))
                : Optional.empty();
          });
    }
  }

  private Hardware scaled(Hardware hardware) {
    return Refusal.blaming(
        "--kernel-efficiency",
        () ->
            hardware
                .with("attention.forward", efficiency * hardware.get("attention.forward"))
                .with("attention.backward", efficiency * hardware.get("attention.backward")));
  }
}
