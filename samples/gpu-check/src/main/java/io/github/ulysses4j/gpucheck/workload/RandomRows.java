package io.github.ulysses4j.gpucheck.workload;

import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;

/**
 * A random tensor of {@code [batch, tokens, heads, dim]} on a GPU, whose values the host knows. The
 * rows overlap in one random sequence: row {@code r} is its elements {@code r} to {@code r + dim -
 * 1}. So a tensor of gigabytes needs an upload of only megabytes. gpu_problem.py makes the same
 * tensors.
 */
final class RandomRows {
  /** The standard deviation of a sum of four random bytes. */
  private static final float DEVIATION = 147.8f;

  final Tensor tensor;
  private final float[] sequence;
  private final int tokens;
  private final int heads;

  RandomRows(
      TensorArena arena,
      DType dtype,
      int seed,
      float mean,
      int batch,
      int tokens,
      int heads,
      int dim) {
    this.tokens = tokens;
    this.heads = heads;
    float[] exact = new float[batch * tokens * heads + dim];
    for (int i = 0; i < exact.length; i++) {
      int bits = hash(i + seed * 0x9e3779b9);
      int sum = (bits & 255) + (bits >>> 8 & 255) + (bits >>> 16 & 255) + (bits >>> 24);
      exact[i] = (float) (sum - 510) / DEVIATION + mean;
    }
    var gpu = (CudaDevice) arena.device();
    Tensor rounded = arena.allocate(dtype, exact.length).copyFrom(Tensor.wrap(exact, exact.length));
    sequence = rounded.toFloatArray();
    long[] shape = {batch, tokens, heads, dim};
    Tensor overlapping =
        gpu.wrap(
            gpu.addressOf(rounded), dtype, shape, new long[] {(long) tokens * heads, heads, 1, 1});
    tensor = arena.allocate(dtype, shape).copyFrom(overlapping);
  }

  private RandomRows(RandomRows whole, int columns) {
    tensor = whole.tensor.slice(3, 0, columns);
    sequence = whole.sequence;
    tokens = whole.tokens;
    heads = whole.heads;
  }

  /** Returns a view of the first columns. */
  RandomRows firstColumns(int columns) {
    return new RandomRows(this, columns);
  }

  double[] row(int batchRow, int token, int head) {
    double[] row = new double[(int) tensor.size(3)];
    addTo(row, 1, batchRow, token, head);
    return row;
  }

  double dot(double[] other, int batchRow, int token, int head) {
    int start = (batchRow * tokens + token) * heads + head;
    double sum = 0;
    for (int i = 0; i < other.length; i++) {
      sum += other[i] * sequence[start + i];
    }
    return sum;
  }

  void addTo(double[] sums, double factor, int batchRow, int token, int head) {
    int start = (batchRow * tokens + token) * heads + head;
    for (int i = 0; i < sums.length; i++) {
      sums[i] += factor * sequence[start + i];
    }
  }

  /** The finalizer of MurmurHash3. */
  private static int hash(int value) {
    int bits = (value ^ value >>> 16) * 0x85ebca6b;
    bits = (bits ^ bits >>> 13) * 0xc2b2ae35;
    return bits ^ bits >>> 16;
  }
}
