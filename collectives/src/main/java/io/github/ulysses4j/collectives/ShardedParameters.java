package io.github.ulysses4j.collectives;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * A model's weights and gradients, sharded over a group as in ZeRO, whose stage 3 is what FSDP
 * does. The model is a list of layers, each one flat vector; a {@link ShardedLayer} has the
 * operations.
 *
 * <p>At stage 0 every rank holds and updates everything. From stage 1 a rank updates only its own
 * part of each layer, so its optimizer keeps state for that part alone. From stage 2 it keeps only
 * that part's gradient, and at stage 3 only that part's weights.
 *
 * {@snippet :
 * for (ShardedLayer layer : parameters.layers().reversed()) {
 *   backward(layer.gather(), layer.gradient()); // adds this rank's share
 *   layer.release();
 * }
 * parameters.sumGradients();
 * for (ShardedLayer layer : parameters.layers()) {
 *   optimizer.update(layer.shard(), layer.gradientShard());
 *   layer.publish();
 * }
 * parameters.clearGradients();
 * }
 *
 * <p>Whoever makes it closes it, which frees its tensors. It borrows the group, and the thread that
 * makes the rank's calls uses it.
 */
public final class ShardedParameters implements AutoCloseable {
  private final TensorArena arena;
  private final List<ShardedLayer> layers;

  private ShardedParameters(TensorArena arena, List<ShardedLayer> layers) {
    this.arena = arena;
    this.layers = layers;
  }

  /**
   * Allocates on the group's device. Every rank calls it with the same arguments, and then fills
   * each layer's {@link ShardedLayer#shard} and publishes it. Gradients start at zero.
   *
   * @param group all the ranks that train these weights: the data and the sequence ranks together
   * @param dtype the type of the weights; gradients are f32
   * @param sizes the number of elements of each layer
   * @throws IllegalArgumentException if the stage is not 0 to 3, or a size is negative
   */
  public static ShardedParameters open(Communicator group, int stage, DType dtype, long... sizes) {
    if (stage < 0 || stage > 3) {
      throw new IllegalArgumentException(
          "The ZeRO stage is %d, but it must be 0, 1, 2 or 3. Stage 3 holds least."
              .formatted(stage));
    }
    if (!dtype.isFloatingPoint() || Arrays.stream(sizes).anyMatch(size -> size < 0)) {
      throw new IllegalArgumentException(
          "The layers are %s%s, but they need a floating-point type and sizes of 0 or more."
              .formatted(dtype, Arrays.toString(sizes)));
    }
    group.agree(
        "ZeRO stage %s on %s layers of %s, with %s elements (hash %08x)"
            .formatted(
                stage, sizes.length, dtype, Arrays.stream(sizes).sum(), Arrays.hashCode(sizes)));
    var arena = TensorArena.on(group.device());
    var layers = new ArrayList<ShardedLayer>();
    try {
      for (long size : sizes) {
        layers.add(new ShardedLayer(group, layers.size(), stage, dtype, size, arena));
      }
      return new ShardedParameters(arena, List.copyOf(layers));
    } catch (RuntimeException | Error e) {
      layers.forEach(ShardedLayer::close);
      arena.close();
      throw e;
    }
  }

  /** Returns a read-only list of the layers, in the order of the sizes passed to {@link #open}. */
  public List<ShardedLayer> layers() {
    return layers;
  }

  /**
   * Completes each {@link ShardedLayer#gradientShard} as the sum over all ranks and all backward
   * passes since {@link #clearGradients}. Every rank calls it, once in each step.
   *
   * @throws IllegalStateException if a layer has not been released, or this step is summed already
   */
  public void sumGradients() {
    layers.forEach(ShardedLayer::sumGradient);
  }

  /** Sets this rank's gradients to zero, for the next step. */
  public void clearGradients() {
    layers.forEach(ShardedLayer::clearGradient);
  }

  /** Frees the weights and gradients. Closing twice is harmless. */
  @Override
  public void close() {
    layers.forEach(ShardedLayer::close);
    arena.close();
  }
}
