package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.collectives.ShardedLayer;
import io.github.ulysses4j.collectives.ShardedParameters;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.transformer.data.MicroBatch;
import io.github.ulysses4j.transformer.kernels.Kernels;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/**
 * The forward and backward passes of training, on one rank's tokens and ZeRO-sharded weights. Every
 * rank makes the same calls. At most two {@link ParameterGroup}s are all-gathered at a time: the
 * one in use, and the prefetched next one.
 *
 * <p>Losses and gradients are sums over tokens. Only the caller knows how many labels all ranks
 * have, and divides by that.
 */
public final class ShardedTransformer implements AutoCloseable {
  /** Watches a pass. */
  public interface Observer {
    /** Reports that a further fraction of the pass, between 0 and 1, is done. */
    default void advanced(double share) {}

    /** Shows the f32 logits of a tile, {@code [tokens, vocabulary]}, during this call only. */
    default void logits(long firstToken, Tensor logits) {}
  }

  private final ModelContext context;
  private final Kernels kernels;
  private final RmsNorm norm;
  private final List<ParameterGroup> units;
  private final List<ShardedLayer> sharded;
  private final List<SavedActivations> saved;

  private final TensorArena arena;
  private final Tensor ropeFrequencies;
  private final int layers;

  /** Borrows the storage and the parameters, which have one layer per {@link ParameterGroup}. */
  public ShardedTransformer(
      ModelContext context, Kernels kernels, ShardedParameters parameters, OffloadStore storage) {
    if (storage.isOffloaded() && !context.passOptions().recompute()) {
      throw new IllegalArgumentException("Offloaded activations need recomputation. Turn it on.");
    }
    this.context = context;
    this.kernels = kernels;
    norm = new RmsNorm(kernels, context.config().eps());
    units = ParameterGroup.of(context.config());
    sharded = parameters.layers();
    layers = context.config().layers();
    saved =
        Stream.generate(() -> SavedActivations.allocate(storage, context)).limit(layers).toList();

    arena = TensorArena.on(context.device());
    ropeFrequencies = arena.copyOf(context.config().rotary().ropeFrequencies());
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
    try (var scratch = TensorArena.on(context.device())) {
      int[] ids = batch.ids();
      AttentionOptions mask = batch.mask();
      Tensor positions = LocalTokens.upload(batch.positions(), scratch);
      var projection =
          new QkvProjection(context.local(), kernels, norm, positions, ropeFrequencies);
      Tensor x = context.local().allocate(scratch, context.config().hidden()); // [tokens, hidden]
      // A backward pass counts as twice the work of a forward pass.
      double forwardShare = (trains ? 1.0 / 3 : 1) / layers;

      kernels.embed(x, embeddingIn(gather(0, 1)), ids);
      sharded.getFirst().release();
      int head = (layers + 1) % units.size(); // a tied head is the embedding
      for (int unit = 1; unit <= layers; unit++) {
        AttentionOptions options = context.optionsOf(unit - 1, mask);
        var layer = new TransformerLayer(context, projection, options, saved.get(unit - 1));
        passes.add(layer);
        layer.forward(x, view(unit, gather(unit, unit < layers ? unit + 1 : head)));
        if (!trains) {
          layer.close();
        }
        if (!trains || unit < layers) { // keep the last layer: the backward pass starts there
          sharded.get(unit).release();
        }
        observer.advanced(forwardShare);
      }

      ShardedLayer last = sharded.get(head);
      Tensor targets = LocalTokens.upload(batch.targets(), scratch);
      double loss =
          new LossHead(context, kernels, norm, units.get(head))
              .run(x, targets, last.gather(), trains ? last.gradient() : null, observer);
      last.release();
      if (trains) {
        backward(x, ids, passes, () -> observer.advanced(2 * forwardShare));
      }
      return loss;
    } finally {
      passes.forEach(TransformerLayer::close);
    }
  }

  private void backward(Tensor dx, int[] ids, List<TransformerLayer> passes, Runnable afterLayer) {
    for (int unit = layers; unit >= 1; unit--) {
      try (TransformerLayer layer = passes.get(unit - 1)) {
        Tensor weights = gather(unit, Math.max(1, unit - 1)); // never prefetch the embedding
        layer.backward(dx, view(unit, weights), view(unit, sharded.get(unit).gradient()));
      }
      sharded.get(unit).release();
      afterLayer.run();
    }
    ShardedLayer first = sharded.getFirst();
    kernels.embedBackward(embeddingIn(first.gradient()), dx, ids, context.config().padId());
    first.release();
  }

  /** All-gathers one unit's weights, and prefetches another's. */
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

  @Override
  public void close() {
    arena.close();
  }
}
