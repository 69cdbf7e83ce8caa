package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.cli.ranks.Deployment;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** The measurements of a finished run, as text and as JSON. Costs are the worst rank's. */
public final class AttendReport {
  private static final double BACKWARD_FLOPS_PER_FORWARD = 2.5;

  private final AttentionJob job;
  private final Deployment deployment;
  private final AttendPasses.Outcome first;
  private final @Nullable Path output;
  private final PassTiming forward;
  private final PassTiming backward;
  private final double forwardFlops;
  private final long peakBytes;
  private final double imbalance;
  private final NonFiniteCounts nonFinite;
  private final long inexactRows;
  private final SampledCheckResult checkResult;

  AttendReport(
      AttentionJob job,
      Deployment deployment,
      double pairs,
      List<AttendPasses.Outcome> outcomes,
      @Nullable Path output) {
    this.job = job;
    this.output = output;
    this.deployment = deployment;
    first = outcomes.getFirst();
    forward = PassTiming.best(outcomes.stream().map(AttendPasses.Outcome::forward).toList());
    backward = PassTiming.best(outcomes.stream().map(AttendPasses.Outcome::backward).toList());
    forwardFlops = 2 * pairs * (job.shape().dim() + job.shape().valueDim());
    peakBytes = outcomes.stream().mapToLong(AttendPasses.Outcome::peakBytes).max().orElseThrow();
    var compute =
        outcomes.stream().mapToLong(AttendPasses.Outcome::computeNanos).summaryStatistics();
    imbalance = (double) compute.getMax() / compute.getAverage();
    nonFinite =
        outcomes.stream()
            .map(AttendPasses.Outcome::nonFinite)
            .reduce(NonFiniteCounts::and)
            .orElseThrow();
    inexactRows = outcomes.stream().mapToLong(AttendPasses.Outcome::inexactRows).sum();
    checkResult =
        outcomes.stream()
            .map(AttendPasses.Outcome::checkResult)
            .reduce(SampledCheckResult::and)
            .orElseThrow();
  }

  public SampledCheckResult checkResult() {
    return checkResult;
  }

  /** Returns what is wrong with the results, if anything. */
  List<String> warnings() {
    var warnings = new ArrayList<String>();
    nonFinite.message().ifPresent(warnings::add);
    if (inexactRows > 0) {
      warnings.add(
          "In %s of lse, the mask or bias hides every key with a huge finite number. Their outputs"
              .concat(" are not exact, nor are the gradients unless dout is 0 there.")
              .concat(" To get 0 for such rows, hide with -inf or a bool mask.")
              .formatted(Text.count(inexactRows, "row")));
    }
    return warnings;
  }

  Map<String, @Nullable Object> json() {
    AttentionShape shape = job.shape();
    var json = deployment.json();
    json.put("kernel", first.kernel());
    json.put("strategy", first.strategy());
    json.put("ringSize", first.ringSize());
    json.put("threads", first.threads());
    json.put("dtype", shape.dtype());
    json.put("batch", shape.batch());
    json.put("seq", job.queries());
    json.put("keySeq", job.keys());
    json.put("heads", shape.heads());
    json.put("kvHeads", shape.kvHeads());
    json.put("dim", shape.dim());
    json.put("valueDim", shape.valueDim());
    json.put("mask", job.mask());
    json.put("causal", job.options().isCausal());
    json.put("deterministic", !deployment.isCuda() || job.options().hasDeterministicBackward());
    json.put("repeat", first.forward().size());
    json.put("forwardSeconds", forward.seconds());
    json.put("backwardSeconds", backward.seconds());
    json.put("forwardGflops", forwardGflops());
    json.put("backwardGflops", backwardGflops());
    json.put("tokensPerSecond", tokensPerSecond());
    json.put("communicationShare", communicationShare());
    json.put("imbalance", imbalance);
    json.put("peakBytes", peakBytes);
    json.put("forwardBytesSent", forward.bytesSent());
    json.put("backwardBytesSent", backward.bytesSent());
    json.put("finite", nonFinite.counts().isEmpty());
    json.put("check", checkResult.isEmpty() ? null : checkResult.json());
    json.put("output", Objects.toString(output, null));
    return json;
  }

  List<String> lines() {
    var lines = new ArrayList<String>();
    lines.add(Text.row("Problem", problem()));
    lines.add(Text.row("Mask", job.mask()));
    lines.add(Text.row("Scores", scores()));
    lines.add(Text.row("Run", run()));
    if (deployment.isCuda() || deployment.processes() > 1) {
      lines.add(Text.row("Device", deployment.describe()));
    }
    lines.add(Text.row("Forward", pass(forward, forwardGflops())));
    lines.add(
        Text.row(
            "Backward",
            job.backward() ? pass(backward, backwardGflops()) : "not run: the file has no dout"));
    lines.add(Text.row("Throughput", Text.number(tokensPerSecond()) + " tokens/s"));
    lines.add(Text.row("Peak memory", Text.bytes((double) peakBytes) + " a rank"));
    lines.add(Text.row("Communication", Text.percent(communicationShare()) + " of the time"));
    if (deployment.ranks() > 1 && Double.isFinite(imbalance)) {
      lines.add(
          Text.row(
              "Imbalance",
              "the busiest rank computes " + Text.number(imbalance) + " times the mean"));
    }
    if (!checkResult.isEmpty()) {
      lines.add(Text.row("Check", checkResult.summary()));
    }
    lines.add(
        Text.row("Output", output == null ? "not kept; -o FILE writes it" : output.toString()));
    return lines;
  }

  private String problem() {
    AttentionShape shape = job.shape();
    return Text.count(job.queries(), "token")
        + (job.keys() == job.queries() ? "" : " over " + Text.count(job.keys(), "key"))
        + (", " + Text.count(shape.heads(), "head") + " of " + shape.dim())
        + (shape.valueDim() == shape.dim() ? "" : " (values " + shape.valueDim() + ")")
        + (shape.kvHeads() == shape.heads() ? "" : ", " + Text.count(shape.kvHeads(), "KV head"))
        + (", batch " + shape.batch() + ", " + shape.dtype());
  }

  private String scores() {
    AttentionOptions options = job.options();
    return ("scale " + options.scale(job.shape().dim()))
        + (options.softcap() == 0 ? "" : ", softcap " + options.softcap())
        + (options.hasAlibi() ? ", ALiBi" : "")
        + (options.bias().isPresent() ? ", bias" : "")
        + (options.sinks().isPresent() ? ", sinks" : "")
        + (options.dropout() == 0 ? "" : ", dropout " + options.dropout());
  }

  private String run() {
    int repeats = first.forward().size();
    return "%s on %s%s, %s%s%s"
        .formatted(
            first.strategy(),
            Text.count(deployment.ranks(), "rank"),
            first.strategy() == Strategy.USP ? " with ring size " + first.ringSize() : "",
            first.kernel(),
            deployment.isCuda() ? "" : ", " + threads(),
            repeats == 1 ? "" : ", best of " + repeats);
  }

  private String threads() {
    return Text.count(first.threads(), "thread") + (deployment.processes() > 1 ? " each" : "");
  }

  private static String pass(PassTiming cost, double gflops) {
    return "%s, %s, %s sent a rank"
        .formatted(
            Text.seconds(cost.seconds()),
            gflops < 1e4
                ? Text.number(gflops) + " GFLOP/s"
                : Text.number(gflops / 1e3) + " TFLOP/s",
            Text.bytes((double) cost.bytesSent()));
  }

  private double forwardGflops() {
    return ratio(forwardFlops / 1e9, forward.seconds());
  }

  private double backwardGflops() {
    return ratio(BACKWARD_FLOPS_PER_FORWARD * forwardFlops / 1e9, backward.seconds());
  }

  private double tokensPerSecond() {
    return ratio((double) (job.shape().batch() * job.queries()), stepSeconds());
  }

  private double communicationShare() {
    return ratio(
        (forward.communicationNanos() + backward.communicationNanos()) / 1e9, stepSeconds());
  }

  private double stepSeconds() {
    return forward.seconds() + backward.seconds();
  }

  private static double ratio(double amount, double seconds) {
    return seconds == 0 ? 0 : amount / seconds;
  }
}
