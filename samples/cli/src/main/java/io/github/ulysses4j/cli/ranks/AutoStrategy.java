package io.github.ulysses4j.cli.ranks;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.CostModel;
import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.SchemeCost;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.transformer.plan.StepCost;
import io.github.ulysses4j.transformer.plan.TrainingJob;
import java.util.Comparator;
import java.util.List;
import java.util.function.BiFunction;
import java.util.function.Supplier;

/**
 * {@code --strategy auto}: the ranks measure their devices and links, and {@link CostModel#choose}
 * picks a scheme. Every rank makes the same call.
 *
 * @param notices receives a message with the choice and its reason
 */
public record AutoStrategy(
    RankContext context, CommonOptions common, Progress progress, List<String> notices) {

  /**
   * Chooses for one attention layer. {@code layout} gives the layout for a scheme and rank count.
   */
  public Scheme choose(
      AttentionShape shape,
      AttentionOptions options,
      BiFunction<Scheme, Integer, TokenLayout> layout) {
    int ranks = context.world().size();
    return choose(
        () -> LocalHardware.measure(context, shape, common.memoryLimit),
        ranks,
        CostModel.choices(shape, ranks, options),
        (hardware, scheme) ->
            CostModel.of(hardware, ranks)
                .layer(scheme, shape, layout.apply(scheme, ranks), options));
  }

  public Scheme choose(TrainingJob job) {
    int group = job.mesh().group();
    return choose(
        () ->
            LocalHardware.measure(context, job.config(), job.attentionShape(), common.memoryLimit),
        group,
        CostModel.choices(job.attentionShape(), group, job.strictestOptions()),
        (hardware, scheme) -> StepCost.of(hardware, job, scheme));
  }

  private Scheme choose(
      Supplier<Hardware> measure,
      int group,
      List<Scheme> schemes,
      BiFunction<Hardware, Scheme, SchemeCost> price) {
    if (group == 1) {
      notices.add("--strategy auto chose ulysses, since no sequence is split.");
      return Scheme.of(Strategy.ULYSSES);
    }
    if (context.isLeader()) {
      progress.begin("measuring, to choose a strategy", 0);
    }
    int ranks = context.world().size();
    Hardware hardware = LocalHardware.limited(measure.get(), ranks, common.memoryLimit);
    var model = CostModel.of(hardware, ranks);
    return model.choose(
        context.world(),
        schemes,
        scheme -> price.apply(hardware, scheme),
        costs -> explain(costs, model.memoryBytes(), hardware));
  }

  private void explain(List<SchemeCost> costs, double memoryBytes, Hardware hardware) {
    SchemeCost best = costs.getFirst();
    SchemeCost other =
        costs.stream()
            .filter(each -> each.scheme().strategy() != best.scheme().strategy())
            .min(Comparator.comparingDouble(SchemeCost::seconds))
            .orElseThrow();
    notices.add(
        ("--strategy auto chose %s. On links measured at %s GB/s, a step is predicted to take %s."
                + " The best other strategy, %s, would take %s%s. To skip the measuring, give %s.")
            .formatted(
                best.scheme(),
                Text.number(slowestLink(hardware)),
                describe(best),
                other.scheme(),
                describe(other),
                other.peakBytes() > memoryBytes ? ", and needs too much memory" : "",
                SchemeOptions.of(best.scheme())));
  }

  private static String describe(SchemeCost cost) {
    double share = cost.seconds() == 0 ? 0 : cost.communicationSeconds() / cost.seconds();
    return "%s, with %s of it communication"
        .formatted(Text.seconds(cost.seconds()), Text.percent(share));
  }

  private static double slowestLink(Hardware hardware) {
    double network = hardware.get("network.bandwidth");
    return Math.min(hardware.get("node.bandwidth"), network > 0 ? network : Double.MAX_VALUE);
  }
}
