package io.github.ulysses4j.cli.ranks;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.CostModel;
import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.attention.LayerCost;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.transformer.plan.StepCost;
import io.github.ulysses4j.transformer.plan.Training;
import java.util.Comparator;
import java.util.List;
import java.util.function.BiFunction;
import java.util.function.Supplier;

/**
 * {@code --strategy auto}: the ranks measure their devices and links, and the leader picks the
 * scheme that is predicted to be quickest of those that fit. Every rank makes the same call.
 *
 * @param notices gets the choice and its reason
 */
public record AutoStrategy(
    Team team, CommonOptions common, Progress progress, List<String> notices) {
  private record Prediction(Scheme scheme, double seconds, double waiting, double bytes) {
    @Override
    public String toString() {
      return "%s, with %s of it communication"
          .formatted(Text.seconds(seconds), Text.percent(seconds == 0 ? 0 : waiting / seconds));
    }
  }

  /** Chooses for one layer, whose layout on so many ranks follows the scheme. */
  public Scheme choose(
      AttentionShape shape,
      AttentionOptions options,
      BiFunction<Scheme, Integer, TokenLayout> layout) {
    int ranks = team.world().size();
    return choose(
        () -> LocalHardware.measure(team, shape, common.memoryLimit),
        ranks,
        CostModel.choices(shape, ranks, options),
        (hardware, scheme) -> {
          LayerCost cost =
              CostModel.of(hardware, ranks)
                  .layer(scheme, shape, layout.apply(scheme, ranks), options);
          return new Prediction(
              scheme, cost.seconds(), cost.communicationSeconds(), cost.peakBytes());
        });
  }

  public Scheme choose(Training job) {
    int group = job.mesh().group();
    return choose(
        () -> LocalHardware.measure(team, job.config(), job.attentionShape(), common.memoryLimit),
        group,
        CostModel.choices(job.attentionShape(), group, job.strictestOptions()),
        (hardware, scheme) -> {
          StepCost cost = StepCost.of(hardware, job, scheme);
          return new Prediction(
              scheme, cost.seconds(), cost.communicationSeconds(), cost.peakBytes());
        });
  }

  private Scheme choose(
      Supplier<Hardware> measure,
      int group,
      List<Scheme> schemes,
      BiFunction<Hardware, Scheme, Prediction> predict) {
    if (group == 1) {
      notices.add("--strategy auto chose ulysses, since no sequence is split.");
      return Scheme.of(Strategy.ULYSSES);
    }
    if (team.isLeader()) {
      progress.begin("measuring, to choose a strategy", 0);
    }
    int ranks = team.world().size();
    Hardware hardware = LocalHardware.limited(measure.get(), ranks, common.memoryLimit);
    return schemes.get(
        team.broadcast(
            Integer.class,
            () -> {
              List<Prediction> all = schemes.stream().map(s -> predict.apply(hardware, s)).toList();
              return all.indexOf(best(all, CostModel.of(hardware, ranks).memoryBytes(), hardware));
            }));
  }

  /** If none fits, the smallest is the one whose refusal tells the most. */
  private Prediction best(List<Prediction> all, double room, Hardware hardware) {
    List<Prediction> ranked =
        all.stream()
            .sorted(
                Comparator.comparingDouble((Prediction each) -> Math.max(room, each.bytes()))
                    .thenComparingDouble(Prediction::seconds))
            .toList();
    Prediction best = ranked.getFirst();
    Prediction other =
        all.stream()
            .filter(each -> each.scheme().strategy() != best.scheme().strategy())
            .min(Comparator.comparingDouble(Prediction::seconds))
            .orElseThrow();
    notices.add(
        ("--strategy auto chose %s. On links measured at %s GB/s, a step is predicted to take %s."
                + " The best other strategy, %s, would take %s%s. To skip the measuring, give %s.")
            .formatted(
                best.scheme(),
                Text.number(slowestLink(hardware)),
                best,
                other.scheme(),
                other,
                other.bytes() > room ? ", and needs too much memory" : "",
                SchemeOptions.of(best.scheme())));
    return best;
  }

  private static double slowestLink(Hardware hardware) {
    double network = hardware.get("network.bandwidth");
    return Math.min(hardware.get("node.bandwidth"), network > 0 ? network : Double.MAX_VALUE);
  }
}
