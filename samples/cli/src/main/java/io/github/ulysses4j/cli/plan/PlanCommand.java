package io.github.ulysses4j.cli.plan;

import io.github.ulysses4j.attention.CostModel;
import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.Converters;
import io.github.ulysses4j.cli.console.Failures;
import io.github.ulysses4j.cli.console.JsonOutput;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.cli.ranks.CommonOptions;
import io.github.ulysses4j.cli.ranks.LocalHardware;
import io.github.ulysses4j.cli.train.MemoryOptions;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.model.ModelConfig;
import io.github.ulysses4j.transformer.model.PassOptions;
import io.github.ulysses4j.transformer.plan.ModelCatalog;
import io.github.ulysses4j.transformer.plan.Planner;
import io.github.ulysses4j.transformer.plan.PricedStack;
import io.github.ulysses4j.transformer.plan.TrainingJob;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** {@code ulysses plan}: turns the options into a job, and prints what is predicted of it. */
@Command(
    name = "plan",
    header = "Predict a training step's time, traffic and memory, and pick a strategy.",
    description = {
      "",
      "It ranks every strategy and mesh, or with --strategy prices that one. Nothing is run, unless"
          + " the hardware is local. Sizes take K, M and G (powers of 1024).",
      ""
    },
    footer = {
      "",
      "--zero, --recompute, --offload and --tile are those of train, but --offload takes no DIR.",
      "",
      "Examples:",
      "  ulysses plan --model llama-3-70b --seq 1M --gpus 64 --hardware h100 --recompute",
      "  ulysses plan --model MODEL/config.json --seq 64K --gpus 4 --hardware local",
      "  ulysses plan --hardware h100 --print-hardware > mine.txt"
    })
public final class PlanCommand implements Callable<Integer> {
  private static final int MAX_ROWS = 1 << 20;

  private final CommandEnvironment env;

  @Option(
      names = "--model",
      paramLabel = "NAME|PATH",
      description =
          "A config.json, its folder, or a name such as llama-3-70b (default: llama-3-8b).")
  private String model = "llama-3-8b";

  @Option(names = "--seq", paramLabel = "N", description = "Tokens in a row (default: 128K).")
  private long seq = 128 << 10;

  @Option(
      names = "--batch",
      paramLabel = "N",
      description = "Rows in a step, over all GPUs (default: 1).")
  private int batch = 1;

  @Option(
      names = "--gpus",
      paramLabel = "N",
      description = "GPUs, or ranks on a CPU (default: 8, or for local as many as train starts).")
  private @Nullable Integer gpus;

  @Mixin private HardwareOptions hardwareOptions;
  @Mixin private MemoryOptions memoryOptions;

  @Option(
      names = "--dtype",
      paramLabel = "TYPE",
      converter = Converters.TensorDType.class,
      description = "bf16 (default), or on hardware that was measured in it, f32.")
  private DType dtype = DType.BF16;

  @Option(
      names = "--as-published",
      description = "Price the papers' stacks, which recompute attention and overlap all of ZeRO.")
  private boolean asPublished;

  @Mixin private CommonOptions common;

  public PlanCommand(CommandEnvironment env) {
    this.env = env;
  }

  @Override
  public Integer call() throws IOException {
    check();
    var notices = new ArrayList<String>();
    ModelConfig config = config(notices);
    PassOptions passOptions = memoryOptions.passOptions(dtype);
    Integer given = gpus == null ? common.ranks : gpus;
    Optional<HardwareOptions.Cluster> found =
        hardwareOptions.find(env, common, config, passOptions.attentionShape(config, 1), given);
    if (found.isEmpty()) {
      return Failures.DONE; // another process is the leader
    }
    int ranks = found.get().ranks();
    Hardware hardware = LocalHardware.limited(found.get().hardware(), ranks, common.memoryLimit);
    if (hardwareOptions.print) {
      hardware.toString().lines().forEach(env.out()::println);
      return Failures.DONE;
    }
    double room = Refusal.blaming("--gpus", () -> CostModel.of(hardware, ranks)).memoryBytes();
    if (common.memoryLimit < Long.MAX_VALUE && (double) common.memoryLimit > 1.001 * room) {
      notices.add(
          "--memory-limit is above the %s that a rank has, so that counts. A hardware file can raise it."
              .formatted(Text.bytes(room)));
    }
    if (dtype == DType.F32 && hardware.isGpu() && !hardwareOptions.isLocal()) {
      notices.add(
          "The file's speeds are taken to be for f32. Those of a base are for 16-bit types.");
    }

    var mesh = new TrainingJob.Mesh(ranks, 1, batch, 1);
    boolean offloads = memoryOptions.offload != null;
    var job = new TrainingJob(config, seq, mesh, passOptions, memoryOptions.zeroStage(), offloads);
    Optional<Scheme> only = common.givenScheme(ranks);
    var plan =
        PlanPrediction.of(
            model,
            new Planner(
                hardware, job, asPublished ? PricedStack.PUBLISHED : PricedStack.OURS, only));
    if (env.processRank() == 0) {
      notices.forEach(env::tell);
    }
    if (common.json) {
      env.out().println(JsonOutput.format(PlanJson.of(plan)));
    } else {
      new PlanText(plan).lines().forEach(env.out()::println);
    }
    return Failures.DONE;
  }

  private void check() {
    var _ = memoryOptions.zeroStage();
    Refusal.require(
        gpus == null || common.ranks == null || gpus.equals(common.ranks),
        "--gpus is %s and --ranks is %s, but they mean the same. Give one.",
        gpus,
        common.ranks);
    requireAtMost(
        "--gpus",
        Objects.requireNonNullElse(gpus, Objects.requireNonNullElse(common.ranks, 1)),
        Planner.MAX_RANKS);
    requireAtMost("--seq", seq, Planner.LONGEST);
    requireAtMost("--batch", batch, MAX_ROWS);
    Path offload = memoryOptions.offload;
    Refusal.require(
        offload == null || offload.toString().equals(MemoryOptions.HOST),
        "--offload is '%s', but only host memory can be planned for. Give --offload alone.",
        offload);
    Refusal.require(
        dtype != DType.F16, "--dtype is f16, but training takes f32 or bf16. Give bf16.");
  }

  private static void requireAtMost(String option, long value, long most) {
    Refusal.require(
        value <= most, "%s is %,d, but the most is %,d. Give less.", option, value, most);
  }

  /** A path takes precedence over a built-in name, so a downloaded model is never ignored. */
  private ModelConfig config(List<String> notices) {
    Path path = Refusal.blaming("--model", () -> Path.of(model));
    if (!model.isEmpty() && Files.exists(path)) {
      return ModelCatalog.read(path, notices);
    }
    return ModelCatalog.named(model)
        .orElseThrow(
            () ->
                new Refusal(
                    "--model is '%s', which is no file or folder. Name a config.json, or one of %s.",
                    model, String.join(", ", ModelCatalog.names())));
  }
}
