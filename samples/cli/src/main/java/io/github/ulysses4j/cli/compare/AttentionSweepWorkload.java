package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.CostModel;
import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.attention.LayerCost;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.cli.attend.AttentionJob;
import io.github.ulysses4j.cli.attend.FileLayout;
import io.github.ulysses4j.cli.attend.RandomInputs;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.cli.ranks.LocalHardware;
import io.github.ulysses4j.cli.ranks.RankContext;
import io.github.ulysses4j.collectives.Communicator;
import java.util.Optional;

/** Attention alone: a step is one forward and backward pass on random tensors. */
record AttentionSweepWorkload(AttentionShape shape, AttentionOptions options, long seed)
    implements SweepWorkload {

  @Override
  public boolean isCausal() {
    return options.isCausal();
  }

  @Override
  public String model() {
    return "";
  }

  @Override
  public String describe() {
    return "%s of %d, %s, batch %d, %s; mask: %s%s"
        .formatted(
            Text.count(shape.heads(), "head"),
            shape.dim(),
            Text.count(shape.kvHeads(), "KV head"),
            shape.batch(),
            shape.dtype(),
            job(1).mask(),
            options.hasDeterministicBackward() ? "; deterministic" : "");
  }

  @Override
  public String memoryAdvice() {
    return "Use a shorter length, a smaller batch or fewer heads.";
  }

  @Override
  public Hardware calibrate(RankContext context, long memoryLimit) {
    return LocalHardware.measure(context, shape(), memoryLimit);
  }

  @Override
  public PointCost predict(Hardware hardware, SweepPoint point) {
    Scheme scheme = point.variant().scheme();
    LayerCost cost =
        CostModel.of(hardware, point.ranks())
            .layer(scheme, shape, scheme.layout(point.length(), point.sequenceRanks()), options);
    double waits = cost.communicationSeconds();
    return new PointCost(cost.seconds(), waits, waits, (long) cost.peakBytes());
  }

  @Override
  public Optional<PointCost> measure(SweepPointRun pointRun) {
    SweepPoint point = pointRun.point();
    try (Communicator group = point.variant().sequenceGroup(pointRun.context().world())) {
      try {
        return new AttentionSteps(pointRun, group, job(point.length())).run();
      } catch (RuntimeException | Error e) {
        pointRun.fail(e);
        throw e;
      }
    }
  }

  private AttentionJob job(long length) {
    return RandomInputs.job(shape, length, options, seed, FileLayout.Order.BSHD);
  }
}
