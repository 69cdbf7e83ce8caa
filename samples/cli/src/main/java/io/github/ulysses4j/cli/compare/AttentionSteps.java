package io.github.ulysses4j.cli.compare;

import static io.github.ulysses4j.cli.compare.PointResult.Status.OUT_OF_MEMORY;
import static io.github.ulysses4j.cli.compare.PointResult.Status.UNSUPPORTED;

import io.github.ulysses4j.attention.AttentionPass;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.cli.attend.InputShard;
import io.github.ulysses4j.cli.attend.Job;
import io.github.ulysses4j.cli.attend.PassFigures;
import io.github.ulysses4j.cli.attend.RandomInputs;
import io.github.ulysses4j.cli.attend.RankRun;
import io.github.ulysses4j.cli.attend.Results;
import io.github.ulysses4j.cli.attend.SampledCheck;
import io.github.ulysses4j.cli.attend.Verdict;
import io.github.ulysses4j.cli.console.BadInputException;
import io.github.ulysses4j.cli.ranks.Team;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Meter;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.TensorArena;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Supplier;

/** One rank's part of a point of {@link AttentionWorkload}: it times steps, and checks the last. */
final class AttentionSteps {
  private final Trial trial;
  private final Team team;
  private final Communicator world;
  private final int rankInGroup;
  private final Job job;
  private final SequenceParallelAttention attention;
  private final TokenLayout layout;
  private final List<PassFigures> steps = new ArrayList<>();

  private record Outcome(List<PassFigures> steps, long peakBytes, Verdict verdict)
      implements Serializable {}

  /** Skips a point that cannot run or cannot fit. The group holds those that share a sequence. */
  AttentionSteps(Trial trial, Communicator group, Job job) {
    this.trial = trial;
    team = trial.team();
    world = team.world();
    rankInGroup = group.rank();
    this.job =
        PointSkipped.unless(
            OUT_OF_MEMORY, () -> team.together(() -> InputShard.requireCountable(job)));
    LocalAttention kernel =
        team.together(
            () ->
                BadInputException.blaming(
                    RankRun.JAVA_OPTIONS,
                    () -> team.host().kernels().apply(world.device(), trial::advance)));
    attention =
        supported(() -> trial.point().variant().attention(group).withLocalAttention(kernel));
    layout = supported(() -> attention.layout(job.queries()));
    long stepBytes = supported(() -> attention.stepBytes(job.shape(), layout, job.options()));
    trial.admit(stepBytes + InputShard.poolBytes(job, layout, rankInGroup));
  }

  private <T> T supported(Supplier<T> ask) {
    Supplier<T> refusing =
        () -> {
          try {
            return ask.get();
          } catch (IllegalArgumentException e) {
            throw new BadInputException("", e);
          }
        };
    return PointSkipped.unless(UNSUPPORTED, () -> team.together(refusing));
  }

  /** Returns the quickest step's cost, on the leader. */
  Optional<PointCost> run() {
    List<Outcome> outcomes = team.gather(Outcome.class, takeSteps());
    team.onLeader(() -> outcomes.forEach(outcome -> outcome.verdict().requirePassed()));
    if (!team.isLeader()) {
      return Optional.empty();
    }
    PassFigures best = PassFigures.best(outcomes.stream().map(Outcome::steps).toList());
    double waited = best.communicationNanos() / 1e9;
    long peak = outcomes.stream().mapToLong(Outcome::peakBytes).max().orElseThrow();
    return Optional.of(new PointCost(best.seconds(), waited, waited, peak));
  }

  private Outcome takeSteps() {
    double pairs =
        job.shape().visiblePairs(TokenLayout.contiguous(job.queries(), 1), job.options());
    int count = trial.rules().steps();
    // Only the CPU's kernel reports progress, and it does so in both passes.
    boolean reports =
        trial.point().variant().usesKernel() && !(world.device() instanceof CudaDevice);
    trial.expect(
        reports ? 2 * pairs * count * trial.point().dataParallel() / trial.processes() : 0);

    try (var arena = TensorArena.on(world.device())) {
      InputShard shard = InputShard.load(job, layout, rankInGroup, arena);
      var _ =
          BadInputException.blaming(
              RankRun.JAVA_OPTIONS, () -> attention.prepare(job.shape(), layout, job.options()));
      world.device().memory().resetPeak();
      for (int step = 1; step < count; step++) {
        try (var discarded = TensorArena.on(world.device())) {
          var _ = step(step, shard, discarded);
        }
      }
      Results results = step(count, shard, arena);
      long peakBytes = world.device().memory().peakBytes();
      trial.afterSteps();
      return new Outcome(steps, peakBytes, check(results, pairs));
    }
  }

  /** The barrier is the world's, so that ranks with sequences of their own also run at once. */
  private Results step(int number, InputShard shard, TensorArena arena) {
    world.device().synchronize();
    trial.beforeStep(number);
    world.barrier().await();
    Meter before = world.meter();
    long start = System.nanoTime();
    Results results = passes(shard, arena);
    world.device().synchronize(); // also lets the meter see every wait of the stream
    long nanos = System.nanoTime() - start;
    Meter cost = world.meter().since(before);
    world.barrier().await();
    steps.add(
        new PassFigures(nanos, cost.computeNanos(), cost.communicationNanos(), cost.bytesSent()));
    return results;
  }

  private Results passes(InputShard shard, TensorArena arena) {
    try (var _ = world.span("forward and backward");
        AttentionPass pass =
            attention.forward(shard.q(), shard.k(), shard.v(), layout, job.options(), arena)) {
      return new Results(
          pass.out(), pass.lse(), pass.backward(Objects.requireNonNull(shard.dout())));
    }
  }

  /** With sequence parallelism off all ranks have the same inputs, so the first stands for all. */
  private Verdict check(Results results, double pairs) {
    return world.rank() == rankInGroup
        ? new SampledCheck(job, (RandomInputs) job.inputs(), layout, rankInGroup, results)
            .run(pairs)
        : Verdict.NOTHING_CHECKED;
  }
}
