package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.collectives.ShardedLayer;
import io.github.ulysses4j.collectives.ShardedParameters;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.transformer.data.MicroBatch;
import io.github.ulysses4j.transformer.kernels.Kernels;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/**
 * The model's forward and backward passes, on one rank's tokens. Every rank makes the same calls.
 * It holds at most two gathered units: the one in use, and the next.
 *
 * <p>Losses and gradients are sums over tokens. Only the caller knows how many labels all ranks
 * have, and divides by that.
 */
public final class ShardedTransformer implements AutoCloseable {
  /** Watches a pass. */
  public interface Observer {
    /** Tells that another share of the pass, between 0 and 1, is done. */
    default void advanced(double share) {}

    /** Shows the f32 logits of a tile, {@code [tokens, vocabulary]}, during this call only. */
    default void logits(long firstToken, Tensor logits) {}
  }

  private final ModelContext setup;
  private final Kernels kernels;
  private final RmsNorm norm;
  private final List<ParameterGroup> units;
  private final List<ShardedLayer> sharded;
  private final List<SavedActivations> saved;
  private final boolean offloaded;
  private final TensorArena arena;
  private final Tensor turns;
  private final int layers;

  /**
   * Borrows the parameters, which have a layer for each {@link ParameterGroup}, and the storage.
   */
  public ShardedTransformer(
      ModelContext setup, Kernels kernels, ShardedParameters parameters, OffloadStore storage) {
    if (storage.isOffloaded() && !setup.passOptions().recompute()) {
      throw new IllegalArgumentException("Offloaded activations need recomputation. Turn it on.");
    }
    this.setup = setup;
    this.kernels = kernels;
    norm = new RmsNorm(kernels, setup.config().eps());
    units = ParameterGroup.of(setup.config());
    sharded = parameters.layers();
    layers = setup.config().layers();
    saved = Stream.generate(() -> SavedActivations.allocate(storage, setup)).limit(layers).toList();
    offloaded = storage.isOffloaded();
    arena = TensorArena.on(setup.device());
    turns = arena.copyOf(setup.config().rotary().turns());
  }

  /** Returns the sum of this rank's losses. */
  public double loss(MicroBatch batch, Observer observer) {
    return run(batch, false, observer);
  }

  /** Returns the sum of this rank's losses, and adds its gradient to the parameters'. */
  public double lossAndGradient(MicroBatch batch, Observer observer) {
    return run(batch, true, observer);
  }

  private double run(MicroBatch batch, boolean trains, Observer observer) {
    var passes = new ArrayList<TransformerLayer>();
    try (var scratch = TensorArena.on(setup.device())) {
      int[] ids = batch.ids();
      AttentionOptions mask = batch.mask();
      var projection =
          new QkvProjection(
              setup.shard(), kernels, norm, upload(batch.positions(), scratch), turns);
      Tensor x = setup.shard().allocate(scratch, setup.config().hidden()); // [tokens, hidden]
      double third = (trains ? 1.0 / 3 : 1) / layers;

      kernels.embed(x, embeddingIn(gather(0, 1)), ids);
      sharded.getFirst().release();
      int head = (layers + 1) % units.size(); // a tied head is the embedding
      for (int unit = 1; unit <= layers; unit++) {
        var layer =
            new TransformerLayer(
                setup, projection, setup.optionsOf(unit - 1, mask), saved.get(unit - 1), offloaded);
        passes.add(layer);
        layer.forward(x, view(unit, gather(unit, unit < layers ? unit + 1 : head)));
        if (!trains) {
          layer.close();
        }
        if (!trains || unit < layers) { // the backward pass starts with the last
          sharded.get(unit).release();
        }
        observer.advanced(third);
      }

      ShardedLayer last = sharded.get(head);
      Tensor targets = upload(batch.targets(), scratch);
      double loss =
          new LossHead(setup, kernels, norm, units.get(head))
              .run(x, targets, last.gather(), trains ? last.gradient() : null, observer);
      last.release();
      if (trains) {
        backward(x, ids, passes, () -> observer.advanced(2 * third));
      }
      return loss;
    } finally {
      passes.forEach(TransformerLayer::close);
    }
  }

  private void backward(Tensor dx, int[] ids, List<TransformerLayer> passes, Runnable afterLayer) {
    for (int unit = layers; unit >= 1; unit--) {
      try (TransformerLayer layer = passes.get(unit - 1)) {
        Tensor weights = gather(unit, Math.max(1, unit - 1)); // the embedding's are not needed
        layer.backward(dx, view(unit, weights), view(unit, sharded.get(unit).gradient()));
      }
      sharded.get(unit).release();
      afterLayer.run();
    }
    ShardedLayer first = sharded.getFirst();
    kernels.embedBackward(embeddingIn(first.gradient()), dx, ids, setup.config().padId());
    first.release();
  }

  /** Returns a unit's weights, and has those of the next arrive while they are in use. */
  private Tensor gather(int unit, int next) {
    Tensor weights = sharded.get(unit).gather();
    sharded.get(next).prefetch();
    return weights;
  }

  private LayerWeights view(int unit, Tensor vector) {
    return LayerWeights.in(units.get(unit), vector);
  }

  private Tensor embeddingIn(Tensor vector) {
    return units.getFirst().get(ParameterGroup.EMBEDDING).in(vector);
  }

  private static Tensor upload(int[] values, TensorArena arena) {
    return arena.copyOf(Tensor.wrap(MemorySegment.ofArray(values), DType.I32, values.length));
  }

  @Override
  public void close() {
    arena.close();
  }
}
