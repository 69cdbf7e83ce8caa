package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.Failures;
import io.github.ulysses4j.cli.console.JsonOutput;
import io.github.ulysses4j.cli.console.OutputPath;
import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.ranks.AutoStrategy;
import io.github.ulysses4j.cli.ranks.CommonOptions;
import io.github.ulysses4j.cli.ranks.Deployment;
import io.github.ulysses4j.cli.ranks.RankContext;
import io.github.ulysses4j.cli.ranks.RankRunner;
import io.github.ulysses4j.memory.Safetensors;
import io.github.ulysses4j.transformer.Refusal;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

/** {@code ulysses attend}: turns the options into a job, runs it and prints the report. */
@Command(
    name = "attend",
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
          + " It may add dout and dlse for a backward pass; the masks attention_mask,"
          + " key_padding_mask, attn_mask, key_ranges, block_mask and cu_seqlens (or cu_seqlens_q"
          + " and cu_seqlens_k); and bias, alibi_slopes and sinks. OUTPUT gets out and lse, and with"
          + " dout also dq, dk, dv and any dbias and dsinks.",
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
      paramLabel = "OUTPUT",
      description = "Write the results to this safetensors file.")
  private @Nullable Path output;

  @Option(
      names = "--layout",
      paramLabel = "ORDER",
      description = "The axes in both files: bshd (default), or bhsd as in PyTorch's attention.")
  private FileLayout.@Nullable Order order;

  @Mixin private MaskOptions mask;

  @Option(
      names = "--block-size",
      paramLabel = "N",
      description = "The side of the blocks of INPUT's block_mask, in tokens.")
  private @Nullable Integer blockSize;

  @Option(
      names = "--scale",
      paramLabel = "X",
      description = "The factor on q.k (default: 1/sqrt(dim)).")
  private @Nullable Double scale;

  @Option(
      names = "--softcap",
      paramLabel = "X",
      description = "Replace each score with X * tanh(score / X).")
  private double softcap;

  @Option(
      names = "--dropout",
      paramLabel = "P",
      description = "Drop weights with this probability, by --seed.")
  private double dropout;

  @Option(
      names = "--repeat",
      paramLabel = "N",
      description = "Report the best of N runs, after a warm-up if N is above 1.")
  private int repeat = 1;

  @Option(
      names = "--deterministic",
      description = "Give the same gradients on every run on a GPU too, which is slower.")
  private boolean deterministic;

  @Option(
      names = "--trace",
      paramLabel = "FILE",
      description = "Write each rank's compute, communication and waiting, for Perfetto.")
  private @Nullable Path trace;

  @Option(
      names = "--seq",
      paramLabel = "N",
      description = "Random tensors: tokens in all (default: 16K).")
  private long seq = 16 << 10;

  @Mixin private ShapeOptions shape;
  @Mixin private CommonOptions common;
  @Spec private CommandSpec spec;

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
      env.out().println(JsonOutput.format(report.json()));
    } else {
      report.lines().forEach(env.out()::println);
    }
    report.warnings().forEach(env::tell);
  }

  private Optional<AttendReport> runRank(
      RankContext context, Deployment deployment, Progress progress) throws IOException {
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
      // Printed after all checks, so that a refusal is the only message.
      context.tell(notices);
      return run.run(repeat, output, trace);
    }
  }

  /** Returns the scheme. A length that it cannot split is refused now, before auto measures. */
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

  /** Refuses to overwrite a file that holds other tensors, such as inputs or a model's weights. */
  private static void keepOtherTensors(Path file, Set<String> replaceable) {
    try (var tensors = Safetensors.open(file)) {
      Refusal.require(
          replaceable.containsAll(tensors.names()),
          "Cannot write %s: it holds tensors that would be lost. Name another file, or remove it.",
          file);
    } catch (IOException _) {
      // The file does not exist, or is not a safetensors file.
    }
  }

  private AttentionJob randomJob(Deployment deployment, List<String> notices) {
    Refusal.require(
        blockSize == null,
        "--block-size is given, but random tensors have no block_mask."
            + " Name an INPUT that has one, or leave the option out.");
    AttentionOptions options = Refusal.blamingInput(() -> options(givenShapeOptions().isEmpty()));
    AttentionJob job =
        RandomInputs.job(shape.shape(deployment), seq, options, common.seed(), order());
    if (!mask.isGiven() && !options.isCausal() && !common.json) {
      notices.add("No mask was asked for, so every query sees every key. Add --causal for one.");
    }
    return job;
  }

  private InputFile open(Path path) {
    List<String> given = givenShapeOptions();
    Refusal.require(
        given.isEmpty(),
        "%s cannot go with an INPUT, which has its own shape and type. Leave out one or the other.",
        String.join(", ", given));
    return InputFile.open(path);
  }

  private AttentionJob fileJob(InputFile file, List<String> notices) {
    var reader = new FileJobReader(file, Refusal.blamingInput(() -> options(false)), blockSize);
    AttentionJob job = reader.read(order());
    notices.addAll(reader.notices(job, order != null));
    return job;
  }

  private List<String> givenShapeOptions() {
    return Stream.of("--batch", "--seq", "--heads", "--kv-heads", "--dim", "--dtype")
        .filter(spec.commandLine().getParseResult()::hasMatchedOption)
        .toList();
  }

  private AttentionOptions options(boolean causalByDefault) {
    AttentionOptions options = mask.mask(causalByDefault);
    if (scale != null) {
      options = options.withScale(scale);
    }
    if (deterministic) {
      options = options.withDeterministicBackward();
    }
    return options.withSoftcap(softcap).withDropout(dropout, common.seed());
  }

  private FileLayout.Order order() {
    return Objects.requireNonNullElse(order, FileLayout.Order.BSHD);
  }
}
