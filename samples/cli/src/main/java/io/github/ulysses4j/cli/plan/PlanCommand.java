package io.github.ulysses4j.cli.plan;

import io.github.ulysses4j.attention.CostModel;
import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.cli.attend.ShapeOptions;
import io.github.ulysses4j.cli.console.BadInputException;
import io.github.ulysses4j.cli.console.Converters;
import io.github.ulysses4j.cli.console.Failures;
import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.cli.ranks.CommonOptions;
import io.github.ulysses4j.cli.ranks.LocalHardware;
import io.github.ulysses4j.cli.train.ExecutionOptions;
import io.github.ulysses4j.memory.DType;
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
import java.util.OptionalInt;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** {@code ulysses plan}: turns the options into a job, and prints what is predicted of it. */
@Command(
    name = "plan",
    sortOptions = false,
    abbreviateSynopsis = true,
    header = "Predict a training step's time, traffic and memory, and pick a strategy.",
    description = {
      "",
      "It ranks every strategy and mesh, or with --strategy prices that one. Nothing is run, unless"
          + " the hardware is local. Sizes take K, M and G (powers of 1024).",
      ""
    },
    footer = {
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
      order = 1,
      paramLabel = "NAME|PATH",
      description =
          "A config.json, its folder, or a name such as llama-3-70b (default: llama-3-8b).")
  private String model = "llama-3-8b";

  @Option(
      names = "--seq",
      order = 2,
      paramLabel = "N",
      converter = Converters.Count.class,
      description = "Tokens in a row (default: 128K).")
  private long seq = 128 << 10;

  @Option(
      names = "--batch",
      order = 3,
      paramLabel = "N",
      converter = Converters.SmallCount.class,
      description = "Rows in a step, over all GPUs (default: 1).")
  private int batch = 1;

  @Option(
      names = "--gpus",
      order = 4,
      paramLabel = "N",
      converter = Converters.SmallCount.class,
      description = "GPUs, or ranks on a CPU (default: 8, or for local as many as train starts).")
  private @Nullable Integer gpus;

  @Option(names = "--recompute", order = 10, description = "As for train.")
  private boolean recompute;

  @Option(
      names = "--offload",
      order = 11,
      arity = "0..1",
      fallbackValue = "host",
      paramLabel = "host",
      description = "As for train, to host memory.")
  private @Nullable String offload;

  @Option(names = "--zero", order = 12, paramLabel = "STAGE", description = "As for train (3).")
  private int zero = 3;

  @Option(
      names = "--tile",
      order = 13,
      paramLabel = "N",
      converter = Converters.SmallCount.class,
      description = "As for train.")
  private @Nullable Integer tile;

  @Option(
      names = "--dtype",
      order = 14,
      paramLabel = "TYPE",
      converter = ShapeOptions.Types.class,
      description = "bf16 (default), or on hardware that was measured in it, f32.")
  private DType dtype = DType.BF16;

  @Option(
      names = "--as-published",
      order = 15,
      description = "Price the papers' stacks, which recompute attention and overlap all of ZeRO.")
  private boolean asPublished;

  @Mixin private HardwareOptions hardwareOptions;
  @Mixin private CommonOptions common;

  public PlanCommand(CommandEnvironment env) {
    this.env = env;
  }

  @Override
  public Integer call() throws IOException {
    check();
    var notices = new ArrayList<String>();
    ModelConfig config = config(notices);
    var passOptions =
        new PassOptions(
            dtype,
            tile == null ? OptionalInt.empty() : OptionalInt.of(tile),
            recompute || offload != null,
            false);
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
    double room =
        BadInputException.blaming("--gpus", () -> CostModel.of(hardware, ranks)).memoryBytes();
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
    var job = new TrainingJob(config, seq, mesh, passOptions, zero, offload != null);
    Optional<Scheme> only = common.givenScheme(ranks);
    var plan =
        PlanPrediction.of(
            model,
            new Planner(
                hardware, job, asPublished ? PricedStack.PUBLISHED : PricedStack.OURS, only));
    if (env.seat().rank() == 0) {
      notices.forEach(env::tell);
    }
    if (common.json) {
      env.out().println(PlanJson.of(plan));
    } else {
      new PlanText(plan).lines().forEach(env.out()::println);
    }
    return Failures.DONE;
  }

  private void check() {
    ExecutionOptions.checkStage(zero);
    BadInputException.require(
        gpus == null || common.ranks == null || gpus.equals(common.ranks),
        "--gpus is %s and --ranks is %s, but they mean the same. Give one.",
        String.valueOf(gpus),
        String.valueOf(common.ranks));
    requireAtMost(
        "--gpus",
        Objects.requireNonNullElse(gpus, Objects.requireNonNullElse(common.ranks, 1)),
        Planner.MOST_RANKS);
    requireAtMost("--seq", seq, Planner.LONGEST);
    requireAtMost("--batch", batch, MAX_ROWS);
    BadInputException.require(
        offload == null || offload.equals("host"),
        "--offload is '%s', but only host memory can be planned for. Give --offload alone.",
        String.valueOf(offload));
    BadInputException.require(
        dtype != DType.F16, "--dtype is f16, but training takes f32 or bf16. Give bf16.");
  }

  private static void requireAtMost(String option, long value, long most) {
    BadInputException.require(
        value <= most, "%s is %,d, but the most is %,d. Give less.", option, value, most);
  }

  /** A file or folder comes before a name, so that a downloaded model is never passed over. */
  private ModelConfig config(List<String> notices) {
    Path path = BadInputException.blaming("--model", () -> Path.of(model));
    if (!model.isEmpty() && Files.exists(path)) {
      return ModelCatalog.read(path, notices);
    }
    return ModelCatalog.named(model)
        .orElseThrow(
            () ->
                new BadInputException(
                    "--model is '%s', which is no file or folder. Name a config.json, or one of %s."
                        .formatted(model, String.join(", ", ModelCatalog.names()))));
  }
}
