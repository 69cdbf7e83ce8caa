package io.github.ulysses4j.jmh.gpu;

import io.github.ulysses4j.jmh.support.SizeParam;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Matmul;
import io.github.ulysses4j.memory.Tensor;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Param;

/** A product of square matrices on cuBLAS, with an f32 result. */
@SuppressWarnings("NullAway.Init") // prepare sets the fields
public class GpuGemmBenchmark extends GpuBenchmark {
  @Param({"BF16", "F32"})
  public DType dtype;

  @Param({"1K", "8K"})
  public String size;

  private int n;
  private Tensor a;
  private Tensor c;

  @Override
  void prepare() {
    n = Math.toIntExact(SizeParam.parse(size));
    a = arena.allocate(dtype, n, n).copyFrom(Tensor.wrap(smallNumbers((long) n * n), n, n));
    c = arena.allocate(DType.F32, n, n).fill(Double.NaN);
  }

  @Benchmark
  public void multiply() {
    Matmul.multiply(c, a, a.transpose(0, 1));
    device.synchronize();
  }

  @Override
  void check() {
    float[] values = smallNumbers((long) n * n);
    float[] lastRow = new float[n];
    for (int column = 0; column < n; column++) {
      for (int k = 0; k < n; k++) {
        lastRow[column] += values[(n - 1) * n + k] * values[column * n + k];
      }
    }
    expect("the last row", c.select(0, n - 1L), lastRow);
  }
}
