package io.github.ulysses4j.transformer.train;

import io.github.ulysses4j.collectives.ShardedLayer;
import io.github.ulysses4j.collectives.ShardedParameters;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.transformer.kernels.Kernels;
import io.github.ulysses4j.transformer.model.OffloadStore;
import io.github.ulysses4j.transformer.model.ParameterGroup;
import io.github.ulysses4j.transformer.model.WeightSource;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** The optimizer, with its state for the weights that this rank updates. */
public final class AdamW {
  /** The three f32 values per weight: the master weight, and the first and second moments. */
  public enum Part {
    WEIGHT,
    MEAN,
    SQUARE
  }

  private final Kernels kernels;
  private final List<ParameterGroup> units;
  private final List<ShardedLayer> layers;
  private final boolean offloaded;

  /** Per unit, vectors as long as this rank's shard. f32 weights need no master copy. */
  private final List<Map<Part, Tensor>> state = new ArrayList<>();

  AdamW(
      Kernels kernels,
      List<ParameterGroup> units,
      ShardedParameters parameters,
      OffloadStore storage) {
    this.kernels = kernels;
    this.units = units;
    this.layers = parameters.layers();
    this.offloaded = storage.isOffloaded();
    for (ShardedLayer layer : layers) {
      Tensor shard = layer.shard();
      var parts = new EnumMap<Part, Tensor>(Part.class);
      for (Part part : Part.values()) {
        if (part != Part.WEIGHT || shard.dtype() != DType.F32) {
          parts.put(part, storage.allocate(DType.F32, shard.size(0)).fill(0));
        }
      }
      state.add(parts);
    }
  }

  /** Returns this rank's shard of one part, which starts at {@link ShardedLayer#shardStart}. */
  public Tensor get(Part part, int unit) {
    return state.get(unit).getOrDefault(part, layers.get(unit).shard());
  }

  /** Reads this rank's share of one part. Every rank calls it. */
  public void load(Part part, WeightSource source) {
    for (int unit = 0; unit < units.size(); unit++) {
      ShardedLayer layer = layers.get(unit);
      source.read(units.get(unit), layer.shardStart(), get(part, unit));
      if (part == Part.WEIGHT) {
        if (state.get(unit).containsKey(part)) {
          layer.shard().copyFrom(get(part, unit));
        }
        layer.publish();
      }
    }
  }

  /** Updates the weights from the summed gradients times a scale. Steps count from 1. */
  void step(long step, double rate, double gradientScale, TrainingRecipe.Optimizer settings) {
    for (int unit = 0; unit < units.size(); unit++) {
      ShardedLayer layer = layers.get(unit);
      long size = layer.shard().size(0);
      long decayed = Math.clamp(units.get(unit).matrixSize() - layer.shardStart(), 0, size);
      for (long start = 0, end; start < size; start = end) {
        end = start < decayed ? decayed : size;
        end = offloaded ? Math.min(end, start + OffloadStore.CHUNK_ELEMENTS) : end;
        var update =
            new Kernels.Update(
                (float) gradientScale,
                (float) (start < decayed ? 1 - rate * settings.weightDecay() : 1),
                (float) (1 - settings.beta1()),
                (float) (1 - settings.beta2()),
                (float) (rate / (1 - Math.pow(settings.beta1(), (double) step))),
                (float) Math.sqrt(1 - Math.pow(settings.beta2(), (double) step)),
                (float) settings.eps());
        update(unit, start, end - start, update);
      }
      layer.publish();
    }
  }

  private void update(int unit, long start, long length, Kernels.Update update) {
    // The shard's address is exposed only during the lease, so ZeRO need not guard against later
    // use.
    try (var lease = layers.get(unit).shard().slice(0, start, length).retain();
        var arena = TensorArena.on(lease.tensor().device())) {
      Tensor weights = lease.tensor();
      var onDevice = new EnumMap<Part, Tensor>(Part.class);
      state.get(unit).forEach((part, all) -> onDevice.put(part, all.slice(0, start, length)));
      if (offloaded) {
        onDevice.replaceAll((_, stored) -> arena.copyOf(stored));
      }
      Tensor master = onDevice.getOrDefault(Part.WEIGHT, weights);
      kernels.adamW(
          master,
          Objects.requireNonNull(onDevice.get(Part.MEAN)),
          Objects.requireNonNull(onDevice.get(Part.SQUARE)),
          layers.get(unit).gradientShard().slice(0, start, length),
          update);
      if (onDevice.containsKey(Part.WEIGHT)) {
        weights.copyFrom(master);
      }
      if (offloaded) {
        onDevice.forEach(
            (part, updated) -> get(part, unit).slice(0, start, length).copyFrom(updated));
      }
    }
  }
}
