package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.cli.console.BadInputException;
import io.github.ulysses4j.cli.console.Converters;
import io.github.ulysses4j.cli.console.Failures;
import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.OutputPath;
import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.ranks.AutoStrategy;
import io.github.ulysses4j.cli.ranks.CommonOptions;
import io.github.ulysses4j.cli.ranks.RankRunner;
import io.github.ulysses4j.cli.ranks.Deployment;
import io.github.ulysses4j.cli.ranks.RankContext;
import io.github.ulysses4j.memory.Safetensors;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** {@code ulysses attend}: turns the options into a job, runs it and prints the report. */
@Command(
    name = "attend",
    sortOptions = false,
    abbreviateSynopsis = true,
    header = "Run one forward and backward pass, on a file or on random tensors.",
    description = {
      "",
      "With no INPUT it runs random tensors, and checks sampled rows against float64. With no shape"
          + " or mask option either, that is 16K causal tokens with 8 heads of 64. Otherwise the"
          + " mask is exactly what the options say. Sizes take K, M and G (powers of 1024).",
      ""
    },
    footer = {
      "",
      "INPUT holds q, k and v (or query, key and value, in any case), with or without a batch axis."
          + " It may add dout for a backward pass, cu_seqlens, alibi_slopes, sinks and block_mask."
          + " OUTPUT gets out and lse, and with dout also dq, dk, dv and any dsinks.",
      "",
      "Examples:",
      "  ulysses attend",
      "  ulysses attend --seq 256K --dtype bf16 --window 1023,0 --strategy ring",
      "  ulysses attend --device cuda --seq 64K --dim 128 --causal",
      "  mpirun -n 4 ulysses attend --strategy usp --trace trace.json",
      "  ulysses attend qkv.safetensors --layout bhsd --causal -o out.safetensors"
    })
public final class AttendCommand implements Callable<Integer> {
  private final CommandEnvironment env;

  @Parameters(arity = "0..1", paramLabel = "INPUT", description = "A safetensors file.")
  private @Nullable Path input;

  @Option(
      names = {"-o", "--output"},
      order = 1,
      paramLabel = "OUTPUT",
      description = "Write the results to this safetensors file.")
  private @Nullable Path output;

  @Option(
      names = "--layout",
      order = 2,
      paramLabel = "ORDER",
      converter = Orders.class,
      description = "The axes in both files: bshd (default), or bhsd as in PyTorch's attention.")
  private FileLayout.@Nullable Order order;

  @Option(
      names = "--causal",
      order = 3,
      negatable = true,
      description = "Hide later keys, aligned bottom-right.")
  private @Nullable Boolean causal;

  @Option(
      names = "--window",
      order = 4,
      paramLabel = "L,R",
      converter = Converters.Sides.class,
      description = "See only L keys back and R ahead; -1 is unbounded.")
  private Converters.@Nullable Window window;

  @Option(
      names = "--block-size",
      order = 5,
      paramLabel = "N",
      converter = Converters.SmallCount.class,
      description = "The side of the blocks of INPUT's block_mask, in tokens.")
  private @Nullable Integer blockSize;

  @Option(
      names = "--scale",
      order = 6,
      paramLabel = "X",
      converter = Converters.Real.class,
      description = "The factor on q.k (default: 1/sqrt(dim)).")
  private @Nullable Double scale;

  @Option(
      names = "--softcap",
      order = 7,
      paramLabel = "X",
      converter = Converters.Real.class,
      description = "Replace each score with X * tanh(score / X).")
  private double softcap;

  @Option(
      names = "--dropout",
      order = 8,
      paramLabel = "P",
      converter = Converters.Real.class,
      description = "Drop weights with this probability, by --seed.")
  private double dropout;

  @Option(
      names = "--repeat",
      order = 9,
      paramLabel = "N",
      converter = Converters.SmallCount.class,
      description = "Report the best of N runs, after a warm-up if N is above 1.")
  private int repeat = 1;

  @Option(
      names = "--deterministic",
      order = 10,
      description = "Give the same gradients on every run on a GPU too, which is slower.")
  private boolean deterministic;

  @Option(
      names = "--trace",
      order = 11,
      paramLabel = "FILE",
      description = "Write each rank's compute, communication and waiting, for Perfetto.")
  private @Nullable Path trace;

  @Mixin private ShapeOptions shape;
  @Mixin private CommonOptions common;

  public AttendCommand(CommandEnvironment env) {
    this.env = env;
  }

  @Override
  public Integer call() throws IOException {
    try (var runner = RankRunner.open(env, common)) {
      Optional<AttendReport> report;
      try (var progress = Progress.start(env)) {
        report = runner.call(context -> runRank(context, runner.deployment(), progress));
      }
      report.ifPresent(this::print);
    }
    return Failures.DONE;
  }

  private void print(AttendReport report) {
    if (common.json) {
      env.out().println(report.json());
    } else {
      report.lines().forEach(env.out()::println);
    }
    report.nonFinite().message().ifPresent(env::tell);
  }

  private Optional<AttendReport> runRank(RankContext context, Deployment deployment, Progress progress)
      throws IOException {
    context.onLeader(this::checkOutputs);
    Path path = input;
    try (InputFile file = path == null ? null : context.failTogether(() -> open(path))) {
      var notices = new ArrayList<>(deployment.notices());
      AttentionJob job =
          context.failTogether(
              () -> file == null ? randomJob(deployment, notices) : fileJob(file, notices));
      Scheme scheme = context.failTogether(() -> scheme(job, context.world().size()));
      if (common.isAuto()) {
        scheme =
            new AutoStrategy(context, common, progress, notices)
                .choose(job.shape(), job.options(), job::layoutFor);
      }
      var run = new AttendRun(context, common, scheme, deployment, progress, job);
      context.tell(notices); // only now, so that a refusal is the one message
      return run.run(repeat, output, trace);
    }
  }

  /** Also refuses a length that no layout takes, before anything is measured. */
  private Scheme scheme(AttentionJob job, int ranks) {
    Scheme scheme = common.scheme(ranks);
    var _ = job.layoutFor(scheme, ranks);
    return scheme;
  }

  private void checkOutputs() {
    if (output != null) {
      OutputPath.check(output, input);
      keepOtherTensors(output, ResultShard.NAMES);
    }
    if (trace != null) {
      OutputPath.check(trace, input);
      keepOtherTensors(trace, Set.of());
      if (output != null) {
        OutputPath.checkApart(trace, output);
      }
    }
  }

  /** Refuses to replace a file of other tensors than these, such as inputs or a model's weights. */
  private static void keepOtherTensors(Path file, Set<String> replaceable) {
    try (var tensors = Safetensors.open(file)) {
      BadInputException.require(
          replaceable.containsAll(tensors.names()),
          "Cannot write %s: it holds tensors that would be lost. Name another file, or remove it.",
          file);
    } catch (IOException _) {
      // It is not there, or holds no tensors.
    }
  }

  private AttentionJob randomJob(Deployment deployment, List<String> notices) {
    BadInputException.require(
        blockSize == null,
        "--block-size is given, but random tensors have no block_mask."
            + " Name an INPUT that has one, or leave the option out.");
    AttentionOptions options = options(shape.given().isEmpty() && window == null);
    AttentionJob job =
        RandomInputs.job(
            shape.shape(deployment.isCuda()), shape.seq(), options, common.seed(), order());
    if (causal == null && window == null && !options.isCausal() && !common.json) {
      notices.add("No mask was asked for, so every query sees every key. Add --causal for one.");
    }
    return job;
  }

  private InputFile open(Path path) {
    BadInputException.require(
        shape.given().isEmpty(),
        "%s cannot go with an INPUT, which has its own shape and type. Leave out one or the other.",
        String.join(", ", shape.given()));
    return InputFile.open(path);
  }

  private AttentionJob fileJob(InputFile file, List<String> notices) {
    var reader = new FileJobReader(file, options(false), blockSize);
    AttentionJob job = reader.read(order());
    notices.addAll(reader.notices(job, order != null));
    return job;
  }

  private AttentionOptions options(boolean causalByDefault) {
    AttentionOptions options =
        Objects.requireNonNullElse(causal, causalByDefault)
            ? AttentionOptions.causal()
            : AttentionOptions.full();
    try {
      if (window != null) {
        options = options.withWindow(window.left(), window.right());
      }
      if (scale != null) {
        options = options.withScale(scale);
      }
      if (deterministic) {
        options = options.withDeterministicBackward();
      }
      return options.withSoftcap(softcap).withDropout(dropout, common.seed());
    } catch (IllegalArgumentException e) {
      throw new BadInputException("", e);
    }
  }

  private FileLayout.Order order() {
    return Objects.requireNonNullElse(order, FileLayout.Order.BSHD);
  }

  static final class Orders extends Converters.Choice<FileLayout.Order> {
    Orders() {
      super(List.of(FileLayout.Order.values()));
    }
  }
}
