package io.github.ulysses4j.cli.plan;

import io.github.ulysses4j.attention.LayerCost;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.cli.ranks.SchemeOptions;
import io.github.ulysses4j.transformer.model.ModelConfig;
import io.github.ulysses4j.transformer.model.ParameterGroup;
import io.github.ulysses4j.transformer.plan.Planner;
import io.github.ulysses4j.transformer.plan.PricedStack;
import io.github.ulysses4j.transformer.plan.StepCost;
import io.github.ulysses4j.transformer.plan.TrainingJob;
import io.github.ulysses4j.transformer.plan.TrainingMemory;
import java.util.ArrayList;
import java.util.EnumSet;
import java.util.List;
import java.util.OptionalInt;
import java.util.Set;
import java.util.StringJoiner;

/** A {@link PlanPrediction} as text for the terminal. */
final class PlanText {
  private static final String COLUMNS = "  %-10s %-26s %10s %14s %11s  %s";

  /** After this many table rows, a candidate is shown only if its strategy has no row yet. */
  private static final int MAX_ROWS = 16;

  private final PlanPrediction plan;
  private final Planner planner;
  private final TrainingJob job;
  private final String device;
  private final List<String> lines = new ArrayList<>();

  PlanText(PlanPrediction plan) {
    this.plan = plan;
    planner = plan.planner();
    job = plan.job();
    device = planner.hardware().isGpu() ? "GPU" : "rank";
  }

  List<String> lines() {
    lines.add("Every figure below is a prediction of the cost model. No step was run.");
    addJob();
    addCandidates();
    addBest(plan.best());
    addLimits();
    return lines;
  }

  private void addJob() {
    ModelConfig config = job.config();
    lines.add("");
    row(
        "Model",
        "%s: %s in %s, %s of %d, %s",
        Text.oneLine(plan.model()),
        Text.count(ParameterGroup.parameterCount(config), "parameter"),
        Text.count(config.layers(), "layer"),
        Text.count(config.heads(), "head"),
        config.dim(),
        Text.count(config.kvHeads(), "KV head"));
    row(
        "Step",
        "%s of %s, %s, ZeRO stage %d, %s",
        Text.count(job.mesh().rows(), "row"),
        Text.count(job.seq(), "token"),
        job.passOptions().dtype(),
        job.zero(),
        job.offload() ? "offload" : job.passOptions().recompute() ? "recomputation" : "all kept");
    row(
        "Hardware",
        "%s: %s with %s to use on each",
        Text.oneLine(planner.hardware().name()),
        Text.count(job.mesh().ranks(), device),
        Text.bytes(planner.memoryBytes()));
  }

  private void addCandidates() {
    lines.add("");
    lines.add("Predicted for each strategy and mesh, the best first");
    lines.add(COLUMNS.formatted("Strategy", "Mesh", "Step", "Communication", "Memory", "Fits"));
    boolean starred = false;
    Set<Strategy> listed = EnumSet.noneOf(Strategy.class);
    int shown = 0;
    for (StepCost cost : plan.candidates()) {
      Strategy strategy = cost.scheme().strategy();
      if (!listed.add(strategy) && shown >= MAX_ROWS) {
        continue;
      }
      shown++;
      boolean original = planner.stackOf(strategy) == PricedStack.PUBLISHED_ATTENTION;
      starred |= original;
      boolean split = cost.job().mesh().group() > 1 || job.mesh().ranks() == 1;
      lines.add(
          COLUMNS.formatted(
              (split ? strategy.toString() : "none") + (original ? "*" : ""),
              mesh(cost),
              Text.seconds(cost.seconds()),
              Text.percent(cost.communicationShare()),
              Text.bytes(cost.peakBytes()),
              (cost.fits() ? "yes" : "no") + (planner.runs(cost) ? "" : "; train cannot run it")));
    }
    if (shown < plan.candidates().size()) {
      lines.add("  --json lists %d more.".formatted(plan.candidates().size() - shown));
    }
    if (starred) {
      lines.add(
          "  * A baseline, priced as its authors run it: on NCCL's own collectives%s."
              .formatted(job.passOptions().recompute() ? ", and recomputing attention" : ""));
    }
  }

  private static String mesh(StepCost cost) {
    TrainingJob.Mesh mesh = cost.job().mesh();
    Scheme scheme = cost.scheme();
    var axes = new StringJoiner(" x ");
    if (mesh.dataParallel() > 1) {
      axes.add(mesh.dataParallel() + " data");
    }
    if (scheme.strategy() == Strategy.USP) {
      axes.add(cost.ringSize() + " ring").add(mesh.group() / cost.ringSize() + " ulysses");
    } else if (mesh.group() > 1 || mesh.ranks() == 1) {
      axes.add(Text.count(mesh.group(), "rank"));
    }
    return axes
        + (scheme.givenHeadGroups().isPresent() ? ", pipelined" : "")
        + (SchemeOptions.isContiguous(scheme) ? ", contiguous" : "");
  }

  private void addBest(StepCost best) {
    TrainingMemory memory = best.memory();
    LayerCost layer = best.layer();
    lines.add("");
    lines.add(best.fits() ? "Predicted for the best" : "Predicted for the quickest, as none fits");
    row("Options", "%s", PlanPrediction.options(best));
    row("Throughput", "%s tokens/s", Text.number(best.tokensPerSecond()));
    row(
        "Compute",
        "attention %s, the rest %s",
        Text.seconds(best.attentionSeconds()),
        Text.seconds(best.denseSeconds()));
    row(
        "Waiting",
        "attention's exchanges %s, ZeRO %s%s",
        Text.seconds(best.exchangeSeconds()),
        Text.seconds(best.zeroSeconds()),
        job.offload() ? ", offload " + Text.seconds(best.offloadSeconds()) : "");
    row(
        "Traffic",
        "in each layer a %s sends up to %s within its node, and %s beyond",
        device,
        Text.bytes(layer.forward().nodeBytes() + layer.backward().nodeBytes()),
        Text.bytes(layer.forward().networkBytes() + layer.backward().networkBytes()));
    row(
        "State",
        "weights %s, gradients %s, optimizer %s, gathered %s",
        Text.bytes(memory.weights()),
        Text.bytes(memory.gradients()),
        Text.bytes(memory.optimizer()),
        Text.bytes(memory.gathered()));
    row(
        "Activations",
        "kept %s, working %s%s",
        Text.bytes(memory.activations()),
        Text.bytes(memory.working()),
        job.offload() ? "; in host memory " + Text.bytes(memory.offloaded()) : "");
    if (!best.fits()) {
      row(
          "To fit",
          "%s",
          plan.remedy()
              .map(
                  cost ->
                      "%s takes %s and %s"
                          .formatted(
                              PlanPrediction.options(cost),
                              Text.seconds(cost.seconds()),
                              Text.bytes(cost.peakBytes())))
              .orElse(
                  (job.zero() < 3 ? "use --zero 3, " : "use ")
                      + "more %ss, or a shorter row".formatted(device)));
    }
  }

  private void addLimits() {
    lines.add("");
    lines.add("Predicted limits");
    row(
        "Longest row",
        "%s",
        plan.longest()
            .map(
                cost ->
                    Text.count(cost.job().seq(), "token")
                        + ", with "
                        + PlanPrediction.options(cost))
            .orElse("not even 1,024 tokens fit"));
    row(
        "KV cache",
        "%s at inference, or %s a %s when it is sharded",
        Text.bytes(plan.cacheBytes()),
        Text.bytes(plan.cacheBytes() / job.mesh().ranks()),
        device);
    row(
        "Crossover",
        "communication overtakes compute %s; attention's exchanges alone, %s",
        crossover(plan.crossover()),
        crossover(plan.exchangeCrossover()));
  }

  private String crossover(OptionalInt ranks) {
    return ranks.isPresent()
        ? "by " + Text.count(ranks.getAsInt(), device)
        : "not within " + Text.count(planner.mostRanks(), device);
  }

  @SuppressWarnings("AnnotateFormatMethod") // the annotation would be a dependency
  private void row(String label, String format, Object... arguments) {
    lines.add("  " + Text.row(label, String.format(format, arguments)));
  }
}
