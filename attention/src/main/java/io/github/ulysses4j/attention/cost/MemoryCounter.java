package io.github.ulysses4j.attention.cost;

import io.github.ulysses4j.attention.strategy.PassContext.ScratchMemory;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.MemoryPool;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.internal.MemoryInternals;
import java.util.IdentityHashMap;
import java.util.Objects;

/**
 * Hands out tensors without data, and counts the pool memory that they would take. Counts are
 * doubles, which are exact up to 8 PiB and cannot overflow.
 */
final class MemoryCounter implements ScratchMemory {
  private final IdentityHashMap<Tensor, Double> blocks = new IdentityHashMap<>();
  private double live;
  private double peak;
  private double recentPeak;

  /** How many tensors each allocation represents. See {@link Sampling#members}. */
  int multiplicity = 1;

  static double elements(Tensor tensor) {
    double elements = 1;
    for (int axis = 0; axis < tensor.axes(); axis++) {
      elements *= (double) tensor.size(axis);
    }
    return elements;
  }

  static double bytes(Tensor tensor) {
    return elements(tensor) * tensor.dtype().byteSize();
  }

  @Override
  public Tensor allocate(DType dtype, long... shape) {
    Tensor tensor = MemoryInternals.INTERNALS.placeholder(dtype, shape);
    double bytes = bytes(tensor);
    double block =
        multiplicity * (bytes < 0x1p60 ? (double) MemoryPool.blockSize((long) bytes) : bytes);
    blocks.put(tensor, block);
    live += block;
    peak = Math.max(peak, live);
    recentPeak = Math.max(recentPeak, live);
    return tensor;
  }

  @Override
  public void release(Tensor tensor) {
    live -= Objects.requireNonNull(blocks.remove(tensor));
  }

  double live() {
    return live;
  }

  double peak() {
    return peak;
  }

  /** Returns the peak since the last call of this method. */
  double takeRecentPeak() {
    double recent = recentPeak;
    recentPeak = live;
    return recent;
  }
}
