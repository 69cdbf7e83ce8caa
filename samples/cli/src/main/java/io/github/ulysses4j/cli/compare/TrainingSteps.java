package io.github.ulysses4j.cli.compare;

import static io.github.ulysses4j.cli.compare.SweepPointResult.Status.UNSUPPORTED;

import io.github.ulysses4j.cli.console.TemporaryFile;
import io.github.ulysses4j.cli.ranks.MemoryCheck;
import io.github.ulysses4j.cli.ranks.RankContext;
import io.github.ulysses4j.transformer.run.DivergedException;
import io.github.ulysses4j.transformer.run.StepReport;
import io.github.ulysses4j.transformer.run.TrainingRun;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.io.Writer;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.Random;
import java.util.function.Function;

/** Runs one point of a {@link TrainingSweepWorkload} on one rank, as a short training run. */
final class TrainingSteps implements TrainingRun.Listener {
  private static final int WORK_PER_STEP = 1 << 20;

  private final SweepPointRun pointRun;
  private final RankContext context;
  private final TrainingSweepWorkload workload;
  private final List<StepReport> reports = new ArrayList<>();

  TrainingSteps(SweepPointRun pointRun, TrainingSweepWorkload workload) {
    this.pointRun = pointRun;
    this.context = pointRun.context();
    this.workload = workload;
  }

  /** Returns the quickest step's cost, on the leader. */
  Optional<PointCost> run() {
    // The estimate needs a run with some data. It gets two tokens, so a huge length is refused at
    // once.
    long needed =
        withRun(
            2,
            run ->
                PointSkippedException.unless(
                    UNSUPPORTED, () -> context.failTogether(run::peakBytes)));
    pointRun.checkMemory(MemoryCheck.lenientEstimate(needed, pointRun.settings().memoryLimit()));

    pointRun.expect((double) WORK_PER_STEP * pointRun.settings().steps());
    StepReport best = withRun(pointRun.point().length(), this::train);
    var cost =
        new PointCost(
            best.seconds(),
            best.attentionExchangeSeconds(),
            best.attentionExchangeSeconds() + best.zeroSeconds(),
            reports.getLast().peakBytes());
    return Optional.of(cost).filter(_ -> context.isLeader());
  }

  private StepReport train(TrainingRun run) {
    try {
      run.train(() -> pointRun.beforeStep(1), this);
    } catch (DivergedException _) {
      throw new PointSkippedException(
          UNSUPPORTED, "The loss of random weights is not finite. Check the model's config.");
    }
    pointRun.afterSteps();
    return reports.stream().min(Comparator.comparingDouble(StepReport::seconds)).orElseThrow();
  }

  private <T> T withRun(long tokens, Function<TrainingRun, T> body) {
    try (TemporaryFile data = context.failTogether(() -> document(tokens));
        TrainingRun run = PointSkippedException.unless(UNSUPPORTED, () -> open(data))) {
      try {
        return body.apply(run);
      } catch (RuntimeException | Error e) {
        pointRun.fail(e);
        throw e;
      }
    }
  }

  private TrainingRun open(TemporaryFile data) {
    TrainingRun.Plan plan =
        workload.plan(pointRun.point(), data.path(), pointRun.settings().steps());
    return new TrainingRun(context.world(), context::failTogether, plan);
  }

  /** Writes one document of random tokens. It fills a whole row, so no document mask applies. */
  private TemporaryFile document(long tokens) {
    var random = new Random(workload.seed());
    try {
      var file = TemporaryFile.create(".jsonl");
      try (Writer out = Files.newBufferedWriter(file.path())) {
        for (long token = 0; token < tokens; token++) {
          out.write(token == 0 ? "{\"input_ids\":[" : ",");
          out.write(Integer.toString(random.nextInt(workload.config().vocabulary())));
        }
        out.write("]}\n");
      } catch (IOException e) {
        file.close();
        throw TemporaryFile.unwritable(e);
      }
      return file;
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  @Override
  public void advanced(double share) {
    if (context.isLeader()) {
      pointRun.advance((long) (share * WORK_PER_STEP));
    }
  }

  @Override
  public void stepped(StepReport report) {
    reports.add(report);
    pointRun.beforeStep(report.step() + 1);
  }

  @Override
  public void saved(long step) {
    throw new AssertionError("A comparison saves no checkpoint");
  }
}
