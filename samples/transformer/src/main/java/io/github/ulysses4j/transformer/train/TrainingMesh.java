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
 * A rank's place in the data × sequence mesh. Whoever makes it closes it.
 *
 * @param sequence the ranks that share this one's rows
 * @param replicas all ranks, as a group of its own so that ZeRO's traffic is metered apart
 */
public record TrainingMesh(
    Communicator world, RankMesh mesh, Communicator sequence, Communicator replicas)
    implements AutoCloseable {

  /** Every rank calls it, with a number of data groups that divides the ranks. */
  public static TrainingMesh of(Communicator world, int dataParallel) {
    var mesh =
        RankMesh.open(world, MeshShape.of(MeshAxis.DATA, dataParallel).withRest(MeshAxis.ULYSSES));
    return new TrainingMesh(
        world, mesh, mesh.sequence(), mesh.along(MeshAxis.DATA, MeshAxis.RING, MeshAxis.ULYSSES));
  }

  /** Returns what the model needs to know of this rank. */
  public ModelContext setup(ModelConfig config, TrainingRecipe recipe, ExecutionConfig execution) {
    config.requireTrainable();
    SequenceParallelAttention attention = execution.attention().apply(sequence);
    return new ModelContext(
        config,
        execution.passOptions(recipe.dtype()),
        world.device(),
        attention,
        attention.layout(recipe.seq()),
        sequence.rank(),
        recipe.batch());
  }

  /** Takes a step's rows, and returns those of this rank's data group. */
  public List<PackedRow> deal(Supplier<PackedRow> rows, TrainingRecipe recipe) {
    int groups = mesh.size(MeshAxis.DATA);
    var mine = new ArrayList<PackedRow>();
    for (long i = 0; i < (long) recipe.accumulate() * groups * recipe.batch(); i++) {
      PackedRow row = rows.get();
      if (i / recipe.batch() % groups == mesh.coordinate(MeshAxis.DATA)) {
        mine.add(row);
      }
    }
    return mine;
  }

  @Override
  public void close() {
    mesh.close();
  }
}
