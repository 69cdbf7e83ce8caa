package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.cli.console.BadInputException;
import io.github.ulysses4j.cli.console.Converters;
import io.github.ulysses4j.cli.console.Failures;
import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.console.ReportFiles;
import io.github.ulysses4j.cli.ranks.CommonOptions;
import io.github.ulysses4j.cli.ranks.RankRunner;
import io.github.ulysses4j.cli.ranks.Deployment;
import io.github.ulysses4j.cli.ranks.ProcessRankRunner;
import io.github.ulysses4j.cli.ranks.RankContext;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.concurrent.atomic.AtomicReference;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Spec;

/** {@code ulysses compare}: turns the options into a plan, and sweeps it on each rank count. */
@Command(
    name = CompareCommand.NAME,
    sortOptions = false,
    abbreviateSynopsis = true,
    header = CompareCommand.HEADER,
    description = {
      "",
      "A step is attention's forward and backward pass on random tensors, or with --model a"
          + " training step. The strategy 'off' is no sequence parallelism: the same ranks, each"
          + " with a whole sequence of its own. A point that runs out of memory is reported as such."
          + " Sizes take K, M and G (powers of 1024).",
      ""
    },
    footer = {
      "",
      "--zero, --recompute, --offload and --tile need --model. A model sets its own heads and mask,"
          + " and takes --batch and --dtype.",
      "",
      "Examples:",
      "  ulysses compare",
      "  ulysses compare --strategies ulysses,ring --lengths 4K,16K --ranks 1,2,4",
      "  ulysses compare --model MODEL --lengths 16K,64K --recompute -o report.html",
      "  mpirun -n 8 ulysses compare --device cuda --dim 128"
    })
public final class CompareCommand implements Callable<Integer> {
  static final String NAME = "compare";
  static final String HEADER = "Measure strategies side by side, and write an HTML report.";

  private final CommandEnvironment env;
  private final SweepOptions sweepOptions = new SweepOptions();

  @Option(
      names = {"-o", "--output"},
      order = 7,
      paramLabel = "PATH",
      description =
          "The page or the CSV file, with the other beside it; or a folder (default: compare.html).")
  private @Nullable String output;

  @Option(
      names = "--repeat",
      order = 8,
      paramLabel = "N",
      converter = Converters.SmallCount.class,
      description = "Steps at each point, of which the quickest counts (default: 3).")
  private int repeat = 3;

  @Option(
      names = "--warm-up",
      order = 9,
      paramLabel = "SECONDS",
      converter = Converters.Real.class,
      description = "About the longest that the JIT may warm up for a rank count (default: 10).")
  private double warmUpSeconds = 10;

  @Option(
      names = "--no-predictions",
      order = 10,
      description = "Leave the cost model, and its calibration, out.")
  private boolean noPredictions;

  @Mixin private WorkloadOptions workloadOptions;
  @Mixin private CommonOptions common;
  @Spec private CommandSpec spec;

  private CompareCommand(CommandEnvironment env) {
    this.env = env;
  }

  /**
   * Returns the command, with a sweep's lists in the place of the options that take one value.
   * Reading its options would slow every start, so other command lines get only its name.
   */
  public static CommandSpec create(CommandEnvironment env, String... args) {
    if (!List.of(args).contains(NAME)) {
      CommandSpec listed = CommandSpec.create().name(NAME);
      listed.usageMessage().header(HEADER);
      return listed;
    }
    var command = new CompareCommand(env);
    CommandSpec spec = CommandSpec.forAnnotatedObject(command);
    SweepOptions.REPLACED.forEach(name -> spec.remove(spec.findOption(name)));
    return spec.addMixin("sweepOptions", CommandSpec.forAnnotatedObject(command.sweepOptions));
  }

  @Override
  public Integer call() throws IOException {
    List<Integer> rankCounts = rankCounts();
    try (var progress = Progress.start(env)) {
      var run = new AtomicReference<CompareRun>();
      for (int ranks : rankCounts) {
        common.ranks = ranks;
        try (var runner = RankRunner.open(env, common)) {
          if (run.get() == null) {
            var _ = runner.call(context -> prepare(context, runner.deployment(), rankCounts, progress, run));
          }
          CompareRun ready = Objects.requireNonNull(run.get());
          ready.sweep(runner);
          if (ranks == rankCounts.getLast()) {
            ready.finish(runner);
          }
        }
      }
    }
    return Failures.DONE;
  }

  /** Refuses a bad count now, and not after the sweeps of those before it. */
  private List<Integer> rankCounts() throws IOException {
    List<Integer> given = sweepOptions.givenRankCounts();
    try {
      sweepOptions.check();
      for (int ranks : given) {
        common.ranks = ranks;
        common.check(env.seat());
      }
    } catch (BadInputException e) {
      throw env.seat().size() > 1 ? ProcessRankRunner.shareRefusal(env, e) : e;
    }
    if (env.seat().setsRanks()) {
      return List.of(env.seat().size());
    }
    if (!given.isEmpty()) {
      return given;
    }
    try (var runner = RankRunner.open(env, common)) {
      return List.of(runner.deployment().ranks());
    }
  }

  /** Checks all that is left to check, and leaves each process with its run. */
  private Optional<Boolean> prepare(
      RankContext context,
      Deployment deployment,
      List<Integer> rankCounts,
      Progress progress,
      AtomicReference<CompareRun> run) {
    Sweep.Plan plan = context.failTogether(() -> plan(deployment, rankCounts));
    var files = new ArrayList<ReportFiles>();
    context.onLeader(
        () -> files.add(ReportFiles.at(output, ComparisonCsv.REPORT, workloadOptions.model())));
    if (context.isLeader() || deployment.processes() > 1) {
      run.set(new CompareRun(env, plan, files.stream().findAny(), common.json, progress));
    }
    return Optional.empty();
  }

  private Sweep.Plan plan(Deployment deployment, List<Integer> rankCounts) {
    BadInputException.require(
        warmUpSeconds >= 0,
        "--warm-up is %s, but it cannot be negative. Give seconds, or 0 for none.",
        warmUpSeconds);
    List<Long> lengths = sweepOptions.lengths(deployment.isCuda());
    SweepWorkload workload =
        workloadOptions.workload(
            common,
            deployment.isCuda(),
            lengths,
            spec.commandLine().getParseResult()::hasMatchedOption);
    return new Sweep.Plan(
        workload,
        sweepOptions.variants(workloadOptions.model() != null),
        rankCounts,
        lengths,
        repeat,
        Duration.ofMillis((long) Math.ceil(1e3 * Math.min(warmUpSeconds, 1e6))),
        common.memoryLimit,
        !noPredictions);
  }
}
