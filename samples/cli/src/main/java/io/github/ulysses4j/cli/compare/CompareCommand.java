package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.Failures;
import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.console.ReportFiles;
import io.github.ulysses4j.cli.ranks.CommonOptions;
import io.github.ulysses4j.cli.ranks.Deployment;
import io.github.ulysses4j.cli.ranks.ProcessRankRunner;
import io.github.ulysses4j.cli.ranks.RankContext;
import io.github.ulysses4j.cli.ranks.RankRunner;
import io.github.ulysses4j.transformer.Refusal;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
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
    header = "Measure strategies side by side, and write an HTML report.",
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
          + " and takes --batch and --dtype. Without a model the mask is causal, unless --no-causal or"
          + " --window is given.",
      "",
      "Examples:",
      "  ulysses compare",
      "  ulysses compare --strategies ulysses,ring --lengths 4K,16K --ranks 1,2,4",
      "  ulysses compare --model MODEL --lengths 16K,64K --recompute -o report.html",
      "  mpirun -n 8 ulysses compare --device cuda --dim 128"
    })
public final class CompareCommand implements Callable<Integer> {
  static final String NAME = "compare";

  private final CommandEnvironment env;
  private final CommonOptions common = new CommonOptions();

  @Mixin private SweepOptions sweepOptions;
  @Mixin private WorkloadOptions workloadOptions;

  @Option(
      names = {"-o", "--output"},
      paramLabel = "PATH",
      description =
          "The page or the CSV file, with the other beside it; or a folder (default: compare.html).")
  private @Nullable String output;

  @Option(
      names = "--repeat",
      paramLabel = "N",
      description = "Steps at each point, of which the quickest counts (default: 3).")
  private int repeat = 3;

  @Option(
      names = "--warm-up",
      paramLabel = "SECONDS",
      description = "About the longest that the JIT may warm up for a rank count (default: 10).")
  private double warmUpSeconds = 10;

  @Option(
      names = "--no-predictions",
      description = "Leave the cost model, and its calibration, out.")
  private boolean noPredictions;

  @Spec private CommandSpec spec;

  public CompareCommand(CommandEnvironment env) {
    this.env = env;
  }

  /**
   * Returns the command's options. Its own --ranks and --strategy, which take lists, replace the
   * common ones.
   */
  public CommandSpec createSpec() {
    CommandSpec shared = CommandSpec.forAnnotatedObject(common);
    shared.remove(shared.findOption("--ranks")).remove(shared.findOption("--strategy"));
    return CommandSpec.forAnnotatedObject(this).addMixin("common", shared);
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
            runner.run(context -> prepare(context, runner.deployment(), rankCounts, progress, run));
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

  /** Returns the rank counts to sweep. A bad count is refused now, before any sweep has run. */
  private List<Integer> rankCounts() throws IOException {
    List<Integer> given = sweepOptions.givenRankCounts();
    try {
      sweepOptions.check();
      for (int ranks : given) {
        common.ranks = ranks;
        common.check(env);
      }
    } catch (Refusal e) {
      throw env.processes() > 1 ? ProcessRankRunner.shareRefusal(env, e) : e;
    }
    if (env.launcherSetsRanks()) {
      return List.of(env.processes());
    }
    if (!given.isEmpty()) {
      return given;
    }
    try (var runner = RankRunner.open(env, common)) {
      return List.of(runner.deployment().ranks());
    }
  }

  /** Checks the remaining options, and sets {@code run} once in each process. */
  private void prepare(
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
  }

  private Sweep.Plan plan(Deployment deployment, List<Integer> rankCounts) {
    Refusal.require(
        warmUpSeconds >= 0,
        "--warm-up is %s, but it cannot be negative. Give seconds, or 0 for none.",
        warmUpSeconds);
    List<Long> lengths = sweepOptions.lengths(deployment.isCuda());
    SweepWorkload workload =
        workloadOptions.workload(
            common, deployment, lengths, spec.commandLine().getParseResult()::hasMatchedOption);
    return new Sweep.Plan(
        workload,
        sweepOptions.variants(workloadOptions.model() != null, common),
        rankCounts,
        lengths,
        repeat,
        Duration.ofMillis((long) Math.ceil(1e3 * Math.min(warmUpSeconds, 1e6))),
        common.memoryLimit,
        !noPredictions);
  }
}
