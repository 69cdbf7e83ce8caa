package io.github.ulysses4j.cli.train;

import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.cli.console.Failures;
import io.github.ulysses4j.cli.console.JsonOutput;
import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.cli.ranks.Deployment;
import io.github.ulysses4j.cli.ranks.RankContext;
import io.github.ulysses4j.transformer.checkpoint.CheckpointManifest;
import io.github.ulysses4j.transformer.model.ModelConfig;
import io.github.ulysses4j.transformer.model.ParameterGroup;
import io.github.ulysses4j.transformer.run.StepReport;
import io.github.ulysses4j.transformer.run.TrainingRun;
import io.github.ulysses4j.transformer.train.TrainingRecipe;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** Prints a run's steps and its progress. On any rank but the leader it does nothing. */
final class TrainDisplay implements TrainingRun.Listener, AutoCloseable {
  private static final int STEP_LINES = 10;

  /** Units of progress in one step, so that the bar also moves within a long step. */
  private static final long WORK_PER_STEP = 1 << 20;

  private final RankContext context;
  private final Progress progress;
  private final TrainingRun.Plan plan;
  private final boolean json;
  private final Thread onSignal = new Thread(this::tellOfSignal, "ulysses-stopped");
  private long firstStep;
  private boolean toldOfNoLabels;
  private long lastSaved = -1;
  private double seconds;
  private double waited;
  private long tokens;
  private long peakBytes;

  TrainDisplay(RankContext context, Progress progress, TrainingRun.Plan plan, boolean json) {
    this.context = context;
    this.progress = progress;
    this.plan = plan;
    this.json = json;
  }

  void begin(Deployment deployment, Scheme scheme, long stepsDone) {
    if (!context.isLeader()) {
      return;
    }
    firstStep = stepsDone + 1;
    ModelConfig config = plan.origin().model().config();
    TrainingRecipe recipe = plan.recipe();
    int groups = plan.execution().dataParallel();
    row(
        "Model",
        "%s in %s of width %d, %s"
            .formatted(
                Text.count(ParameterGroup.parameterCount(config), "parameter"),
                Text.count(config.layers(), "layer"),
                config.hidden(),
                stepsDone > 0
                    ? "from step " + stepsDone
                    : plan.origin().model().weightFiles().isEmpty()
                        ? "with random weights"
                        : "with its weights"));
    row(
        "Step",
        "%s of %s, in %s, at a learning rate of %s"
            .formatted(
                Text.count(recipe.rowsPerStep(groups), "row"),
                Text.count(recipe.seq(), "token"),
                recipe.dtype(),
                recipe.optimizer().lr()));
    row(
        "Ranks",
        "%d data x %d sequence (%s), ZeRO stage %d, on %s"
            .formatted(
                groups,
                deployment.ranks() / groups,
                scheme,
                plan.execution().zero(),
                deployment.describe()));
    plan.save()
        .ifPresent(
            folder ->
                row(
                    "Saving",
                    "%sat the end, to %s"
                        .formatted(
                            plan.saveEvery() > 0
                                ? "every " + Text.count(plan.saveEvery(), "step") + " and "
                                : "",
                            folder)));
    Runtime.getRuntime().addShutdownHook(onSignal);
    progress.beginBar(
        "step " + firstStep + "/" + recipe.steps(),
        (double) (recipe.steps() - stepsDone) * WORK_PER_STEP);
  }

  @Override
  public void advanced(double share) {
    if (context.isLeader()) {
      progress.advance((long) (share * WORK_PER_STEP / plan.recipe().accumulate()));
    }
  }

  @Override
  public void stepped(StepReport report) {
    if (!context.isLeader()) {
      return;
    }
    seconds += report.seconds();
    waited += report.communicationShare() * report.seconds();
    tokens += report.tokens();
    peakBytes = report.peakBytes();
    long steps = plan.recipe().steps();
    String speed = Text.number(report.tokensPerSecond()) + " tokens/s";
    progress.rename(
        "step %d/%d, loss %.4f, %s".formatted(report.step(), steps, report.loss(), speed));
    if (report.labels() == 0 && !toldOfNoLabels) {
      toldOfNoLabels = true;
      tell("Step %d has no label to learn from. Check the data's labels.".formatted(report.step()));
    }
    if (json) {
      print(JsonOutput.format(jsonOf(report)));
    } else if (report.step() == firstStep
        || report.step() == steps
        || report.step() % Math.ceilDiv(steps, STEP_LINES) == 0) {
      row(
          "Step " + report.step(),
          "loss %.4f, gradient norm %s, %s"
              .formatted(report.loss(), Text.number(report.gradNorm()), speed));
    }
  }

  private static Map<String, @Nullable Object> jsonOf(StepReport report) {
    var json = JsonOutput.object();
    json.put("step", report.step());
    json.put("loss", report.loss());
    json.put("gradNorm", report.gradNorm());
    json.put("lr", report.rate());
    json.put("tokens", report.tokens());
    json.put("labels", report.labels());
    json.put("seconds", report.seconds());
    json.put("tokensPerSecond", report.tokensPerSecond());
    json.put("peakBytes", report.peakBytes());
    json.put("communicationShare", report.communicationShare());
    json.put("attentionExchangeSeconds", report.attentionExchangeSeconds());
    json.put("zeroSeconds", report.zeroSeconds());
    json.put("idleSeconds", report.idleSeconds());
    return json;
  }

  @Override
  public void saved(long step) {
    lastSaved = step;
  }

  boolean hasSaved(long step) {
    return lastSaved == step;
  }

  /** Returns a sentence on which checkpoint is on disk, for a run that ends early. */
  String whatIsKept() {
    return plan.save()
        .flatMap(CheckpointManifest::find)
        .map(it -> "Step %d is saved in %s: go on with --resume.".formatted(it.step(), it.folder()))
        .orElse("Nothing is saved. To keep a run's progress, pass --save DIR --save-every N.");
  }

  private void tellOfSignal() {
    tell("Stopped by a signal. " + whatIsKept());
  }

  private void tell(String message) {
    progress.printAside(() -> context.env().tell(message));
  }

  @Override
  public void close() {
    var _ = Failures.removeShutdownHook(onSignal);
  }

  void end() {
    if (tokens > 0) {
      row(
          "Speed",
          "%s tokens/s over %s"
              .formatted(Text.number((double) tokens / seconds), Text.seconds(seconds)));
      row("Communication", Text.percent(waited / seconds) + " of that time");
      row("Peak memory", Text.bytes((double) peakBytes) + " a rank");
    }
    if (lastSaved >= 0) {
      row("Saved", "step %d, in %s".formatted(lastSaved, plan.save().orElseThrow()));
    }
  }

  private void row(String label, String value) {
    if (context.isLeader() && !json) {
      print(Text.row(label, value));
    }
  }

  private void print(String line) {
    progress.printAside(() -> context.env().out().println(line));
  }
}
