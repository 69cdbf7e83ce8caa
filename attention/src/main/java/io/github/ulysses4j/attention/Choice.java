package io.github.ulysses4j.attention;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Placement;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import java.util.Comparator;
import java.util.List;

/** Picks the scheme of {@link SequenceParallelAttention#auto}. */
final class Choice {
  private static final System.Logger LOG = System.getLogger(Choice.class.getName());

  private Choice() {}

  /** Every rank calls it, and gets rank 0's choice. */
  static Scheme make(
      Communicator world, AttentionShape shape, long length, AttentionOptions options) {
    var _ = TokenLayout.contiguous(length, world.size());
    options.checkFits(shape.batch(), shape.heads(), length, length);
    world.agree("choose a scheme for " + length + " tokens (" + shape + "; " + options + ")");
    if (world.size() == 1) {
      return Scheme.of(Strategy.ULYSSES);
    }
    Hardware hardware = Hardware.measure(world, shape, ranksPerNode(world));
    List<Scheme> schemes = CostModel.choices(shape, world.size(), options);
    int[] chosen = new int[1];
    if (world.rank() == 0) {
      var model = CostModel.of(hardware, world.size());
      List<LayerCost> ranking = model.ranking(shape, length, length, options);
      LayerCost best = quickestThatFits(ranking, model.memoryBytes());
      LOG.log(System.Logger.Level.INFO, "Chose {0}. The predictions: {1}", best.scheme(), ranking);
      chosen[0] = schemes.indexOf(best.scheme());
    }
    world.broadcast(Tensor.wrap(MemorySegment.ofArray(chosen), DType.I32, 1), 0).await();
    world.device().synchronize();
    return schemes.get(chosen[0]);
  }

  /** A launcher's variables speak of this communicator only if it has all of the job's ranks. */
  private static int ranksPerNode(Communicator world) {
    try {
      return Placement.fromEnvironment()
          .filter(placement -> placement.size() == world.size())
          .map(Placement::localSize)
          .orElse(world.size());
    } catch (IllegalStateException _) {
      return world.size(); // they make no sense, so the ranks were not connected by them
    }
  }

  /** If none fits, the smallest has the best chance. */
  private static LayerCost quickestThatFits(List<LayerCost> ranking, double bytes) {
    return ranking.stream()
        .min(Comparator.comparingDouble(cost -> Math.max(bytes, cost.peakBytes())))
        .orElseThrow();
  }
}
