package io.github.ulysses4j.transformer.train;

import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.MeshAxis;
import io.github.ulysses4j.collectives.MeshShape;
import io.github.ulysses4j.collectives.RankMesh;
import io.github.ulysses4j.transformer.data.PackedRow;
import io.github.ulysses4j.transformer.model.ModelConfig;
import io.github.ulysses4j.transformer.model.ModelContext;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Supplier;

/**
 * A rank's communicators in the data-parallel × sequence-parallel mesh. Whoever makes it closes it.
 *
 * @param sequenceGroup the ranks that share this rank's rows
 * @param zeroGroup all ranks, as a separate communicator so that ZeRO's traffic is metered apart
 */
public record TrainingMesh(
    Communicator world, RankMesh axes, Communicator sequenceGroup, Communicator zeroGroup)
    implements AutoCloseable {

  /** Every rank calls it, with a number of data groups that divides the ranks. */
  public static TrainingMesh of(Communicator world, int dataParallel) {
    var axes =
        RankMesh.open(world, MeshShape.of(MeshAxis.DATA, dataParallel).withRest(MeshAxis.ULYSSES));
    return new TrainingMesh(
        world, axes, axes.sequence(), axes.along(MeshAxis.DATA, MeshAxis.RING, MeshAxis.ULYSSES));
  }

  /** Makes this rank's attention, and returns it with the model's settings. */
  public ModelContext context(
      ModelConfig config, TrainingRecipe recipe, ExecutionConfig execution) {
    config.requireTrainable();
    SequenceParallelAttention attention = execution.attention().apply(sequenceGroup);
    return new ModelContext(
        config,
        execution.passOptions(recipe.dtype()),
        world.device(),
        attention,
        attention.layout(recipe.seq()),
        sequenceGroup.rank(),
        recipe.batch());
  }

  /** Reads all rows of a step, and returns the micro-batches of this rank's data group. */
  public List<PackedRow> takeRows(Supplier<PackedRow> rows, TrainingRecipe recipe) {
    int groups = axes.size(MeshAxis.DATA);
    var mine = new ArrayList<PackedRow>();
    for (long i = 0; i < (long) recipe.accumulate() * groups * recipe.batch(); i++) {
      PackedRow row = rows.get();
      if (i / recipe.batch() % groups == axes.coordinate(MeshAxis.DATA)) {
        mine.add(row);
      }
    }
    return mine;
  }

  @Override
  public void close() {
    axes.close();
  }
}
