package io.github.ulysses4j.gpucheck.workload;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;

/**
 * T5's bias on a GPU, whose values the host knows: a random weight for each head and each of 32
 * buckets of distances. gpu_problem.py makes the same bias.
 */
final class RelativeBias {
  private static final int BUCKETS = 32;
  private static final int EXACT_DISTANCES = 8;

  /** {@code [1, heads, tokens, tokens]}. */
  final Tensor tensor;

  private final float[] weights; // [buckets, heads]
  private final int heads;

  RelativeBias(TensorArena arena, DType dtype, int heads, int tokens) {
    this.heads = heads;
    weights = new RandomRows(arena, dtype, 5, 0, 1, BUCKETS, heads, 1).tensor.toFloatArray();
    int offsets = 2 * tokens - 1;
    float[] values = new float[heads * offsets];
    for (int i = 0; i < values.length; i++) {
      values[i] = get(i / offsets, tokens - 1, i % offsets);
    }
    Tensor byOffset =
        arena.allocate(dtype, 1, heads, offsets).copyFrom(Tensor.wrap(values, 1, heads, offsets));
    tensor = arena.allocate(dtype, 1, heads, tokens, tokens);
    for (int query = 0; query < tokens; query++) {
      tensor.select(2, query).copyFrom(byOffset.slice(2, tokens - 1 - query, tokens));
    }
  }

  float get(int head, int query, int key) {
    int bucket = bucketOf(Math.abs(key - query)) + (key > query ? BUCKETS / 2 : 0);
    return weights[bucket * heads + head];
  }

  /** After the exact distances, each doubling of the distance has two buckets. */
  private static int bucketOf(long distance) {
    if (distance < EXACT_DISTANCES) {
      return (int) distance;
    }
    long squaredRatio = distance * distance / (EXACT_DISTANCES * EXACT_DISTANCES);
    int log2 = Long.SIZE - 1 - Long.numberOfLeadingZeros(squaredRatio);
    return Math.min(EXACT_DISTANCES + log2, BUCKETS / 2 - 1);
  }
}
