package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.MemoryPool;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.List;

/**
 * A whole model on one device, for inference. It never changes, so the CPU ranks of a process can
 * share one. Whoever loads it closes it, after they have finished.
 */
public final class ResidentWeights implements AutoCloseable {
  private final TensorArena arena;
  private final List<ParameterGroup> units;
  private final List<Tensor> vectors = new ArrayList<>();
  private final List<LayerWeights> layers = new ArrayList<>();

  /** Reads every parameter, and converts it to the type. */
  public ResidentWeights(ModelConfig config, WeightSource source, DType dtype, Device device) {
    arena = TensorArena.on(device);
    units = ParameterGroup.of(config);
    try {
      for (ParameterGroup unit : units) {
        vectors.add(arena.allocate(dtype, unit.size()));
        source.read(unit, 0, vectors.getLast());
      }
      device.synchronize();
    } catch (RuntimeException | Error e) {
      arena.close();
      throw e;
    }
    for (int unit = 1; unit <= config.layers(); unit++) {
      layers.add(LayerWeights.in(units.get(unit), vectors.get(unit)));
    }
  }

  /** Returns the pool memory that the weights take. */
  public static double bytes(ModelConfig config, DType dtype) {
    return ParameterGroup.of(config).stream()
        .mapToDouble(unit -> (double) MemoryPool.blockSize(unit.size() * dtype.byteSize()))
        .sum();
  }

  Tensor embedding() {
    return units.getFirst().get(ParameterGroup.EMBEDDING).in(vectors.getFirst());
  }

  LayerWeights layer(int index) {
    return layers.get(index);
  }

  Tensor finalNorm() {
    return units.get(head()).get(ParameterGroup.FINAL_NORM).in(vectors.get(head()));
  }

  Linear logits() {
    return new Linear(units.get(head()).parameters().getFirst().in(vectors.get(head())), null);
  }

  /** Returns the index of the head's group, which is the embedding's if they are tied. */
  private int head() {
    return (layers.size() + 1) % units.size();
  }

  @Override
  public void close() {
    arena.close();
  }
}
