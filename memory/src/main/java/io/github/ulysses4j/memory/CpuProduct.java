package io.github.ulysses4j.memory;

import java.lang.foreign.MemorySegment;
import java.util.Arrays;

/** One thread's part of a product on the CPU. A work item is one tile of the result. */
final class CpuProduct {
  private static final int TILE = 128;

  private final Matmul.Product product;
  private final float[] left = new float[TILE * TILE];
  private final float[] right = new float[TILE * TILE];
  private final float[] sums = new float[TILE * TILE];

  private CpuProduct(Matmul.Product product) {
    this.product = product;
  }

  static void run(Matmul.Product product, Workers workers) {
    long down = Math.ceilDiv(product.c().size(1), TILE);
    long across = Math.ceilDiv(product.c().size(2), TILE);
    workers.forEach(
        product.c().size(0) * down * across,
        loop -> {
          var worker = new CpuProduct(product);
          return item ->
              worker.tile(
                  item / across / down, item / across % down * TILE, item % across * TILE, loop);
        });
  }

  private void tile(long batch, long row, long column, Workers.Loop loop) {
    Tensor c = tileOf(product.c(), batch, row, column);
    Arrays.fill(sums, 0);
    for (long inner = 0; inner < product.a().size(2); inner += TILE) {
      loop.checkRunning();
      Tensor a = tileOf(product.a(), batch, row, inner);
      Tensor b = tileOf(product.b(), batch, inner, column);
      over(left, a).copyFrom(a);
      over(right, b).copyFrom(b);
      accumulate((int) a.size(0), (int) a.size(1), (int) b.size(1));
    }
    if (product.beta() == 0) {
      Arrays.fill(left, 0);
    } else {
      over(left, c).copyFrom(c);
    }
    for (int i = 0; i < sums.length; i++) {
      sums[i] = product.alpha() * sums[i] + product.beta() * left[i];
    }
    c.copyFrom(over(sums, c));
  }

  private void accumulate(int rows, int depth, int columns) {
    for (int i = 0; i < rows; i++) {
      for (int k = 0; k < depth; k++) {
        float factor = left[i * TILE + k];
        for (int j = 0; j < columns; j++) {
          sums[i * TILE + j] += factor * right[k * TILE + j];
        }
      }
    }
  }

  private static Tensor tileOf(Tensor matrices, long batch, long row, long column) {
    return matrices
        .select(0, batch)
        .slice(0, row, Math.min(TILE, matrices.size(1) - row))
        .slice(1, column, Math.min(TILE, matrices.size(2) - column));
  }

  private static Tensor over(float[] buffer, Tensor tile) {
    return Tensor.wrap(
        MemorySegment.ofArray(buffer), DType.F32, tile.shape(), new long[] {TILE, 1});
  }
}
