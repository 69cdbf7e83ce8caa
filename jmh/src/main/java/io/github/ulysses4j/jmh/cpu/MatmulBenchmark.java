package io.github.ulysses4j.jmh.cpu;

import io.github.ulysses4j.jmh.support.SizeParam;
import io.github.ulysses4j.jmh.support.TimedBenchmark;
import io.github.ulysses4j.jmh.support.WrongResultException;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Matmul;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.concurrent.TimeUnit;
import java.util.stream.LongStream;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.annotations.Warmup;

/** The three products of a linear layer on the CPU, beside {@link KernelBenchmark#peak}. */
@Warmup(iterations = 2, time = 1)
@Measurement(iterations = 4, time = 400, timeUnit = TimeUnit.MILLISECONDS)
@State(Scope.Thread)
public class MatmulBenchmark extends TimedBenchmark {
  private static final int CHECKED_ELEMENTS = 256;

  /** What is computed from the input x, the weights W and the output's gradient dy. */
  public enum Product {
    /** x·Wᵀ */
    FORWARD,
    /** dy·W */
    INPUT_GRADIENT,
    /** dyᵀ·x */
    WEIGHT_GRADIENT
  }

  @Param public Product product;

  @Param({"F32", "BF16"})
  public DType dtype;

  /** The tokens, input features and output features, joined by {@code x}. */
  @Param({"4Kx512x2816", "1001x777x1313"})
  public String layer;

  private TensorArena arena;
  private Tensor a;
  private Tensor b;
  private Tensor c;

  @Setup
  public void setUp() {
    long[] sizes = sizesOf(layer);
    arena = TensorArena.on(Device.cpu());
    Tensor x = random(sizes[0], sizes[1]);
    Tensor weights = random(sizes[2], sizes[1]);
    Tensor dy = random(sizes[0], sizes[2]);
    List<Tensor> factors =
        switch (product) {
          case FORWARD -> List.of(x, weights.transpose(0, 1));
          case INPUT_GRADIENT -> List.of(dy, weights);
          case WEIGHT_GRADIENT -> List.of(dy.transpose(0, 1), x);
        };
    a = factors.getFirst();
    b = factors.getLast();
    c = arena.allocate(DType.F32, a.size(0), b.size(1)).fill(Double.NaN);
  }

  @Benchmark
  public Tensor multiply() {
    return Matmul.multiply(c, a, b);
  }

  /** The factors are small whole numbers, so every sum is exact. */
  @TearDown
  public void checkAndClose() {
    try (var _ = arena) {
      var random = new Random(1);
      for (int i = 0; i < CHECKED_ELEMENTS; i++) {
        long row = random.nextLong(c.size(0));
        long column = random.nextLong(c.size(1));
        double expected =
            LongStream.range(0, a.size(1)).mapToDouble(k -> a.get(row, k) * b.get(k, column)).sum();
        if (c.get(row, column) != expected) {
          throw new WrongResultException(
              "Element %d, %d".formatted(row, column), c.get(row, column), expected);
        }
      }
    }
  }

  public static double flopsOf(String layer) {
    return 2.0 * (double) Arrays.stream(sizesOf(layer)).reduce(1, Math::multiplyExact);
  }

  private static long[] sizesOf(String layer) {
    return Arrays.stream(layer.split("x", 3)).mapToLong(SizeParam::parse).toArray();
  }

  private Tensor random(long rows, long columns) {
    var random = new Random(rows + 31 * columns);
    float[] values = new float[Math.toIntExact(rows * columns)];
    for (int i = 0; i < values.length; i++) {
      values[i] = random.nextInt(-3, 4);
    }
    return arena.allocate(dtype, rows, columns).copyFrom(Tensor.wrap(values, rows, columns));
  }
}
