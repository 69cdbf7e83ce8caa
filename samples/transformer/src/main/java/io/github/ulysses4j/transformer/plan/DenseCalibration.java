package io.github.ulysses4j.transformer.plan;

import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Matmul;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.transformer.kernels.Kernels;
import io.github.ulysses4j.transformer.model.ModelConfig;
import java.math.BigDecimal;
import java.math.MathContext;

/**
 * Times a model's own matmuls and fused operations, for the planner. On a CPU, a narrow model's
 * matmuls are slower than square ones, and the fused operations are compute-bound.
 */
public final class DenseCalibration {
  private static final int MAX_HIDDEN = 512;
  private static final int MAX_INNER = 1408;
  private static final int TOKENS = 2048;

  /** The most memory that a probe takes on a rank. */
  private static final long PROBE_BYTES = 64 << 20;

  private static final int RUNS = 5;

  private final Communicator world;
  private final DType dtype;
  private final long hidden;
  private final long inner;
  private final long dim;

  private DenseCalibration(Communicator world, ModelConfig config, DType dtype) {
    this.world = world;
    this.dtype = dtype;
    this.hidden = Math.min(config.hidden(), MAX_HIDDEN);
    this.inner = Math.min(config.inner(), MAX_INNER);
    this.dim = config.dim();
  }

  /**
   * Returns measured hardware with this model's rates, or unchanged for GPUs and under a memory
   * limit too low for the probes. Every rank calls it, and gets the same figures.
   */
  public static Hardware refine(
      Hardware hardware, Communicator world, ModelConfig config, DType dtype, long memoryLimit) {
    if (hardware.isGpu() || memoryLimit < PROBE_BYTES) {
      return hardware;
    }
    double sharers =
        hardware.get("device.shared") > 0 ? Math.min(world.size(), hardware.get("node.ranks")) : 1;
    var calibration = new DenseCalibration(world, config, dtype);
    return hardware
        .with("matmul.rate", rounded(sharers * calibration.flopsPerSecond() / 1e12))
        .with("device.fused", rounded(sharers * calibration.bytesPerSecond() / 1e9));
  }

  /** Times the MLP's matmuls, forward and backward. */
  private double flopsPerSecond() {
    try (var arena = TensorArena.on(world.device())) {
      Runnable up = products(hidden, 2 * inner, arena);
      Runnable down = products(inner, hidden, arena);
      return 18.0 * TOKENS * (double) (hidden * inner) / seconds(up, down);
    }
  }

  private Runnable products(long inputs, long outputs, TensorArena arena) {
    Tensor x = rows(inputs, arena);
    Tensor y = rows(outputs, arena);
    Tensor w = arena.allocate(dtype, outputs, inputs).fill(0);
    Tensor dw = arena.allocate(DType.F32, outputs, inputs).fill(0);
    return () -> {
      Matmul.multiply(y, x, w.transpose(0, 1));
      Matmul.multiply(x, y, w);
      Matmul.multiply(dw, y.transpose(0, 1), x, 1, 1);
    };
  }

  /** Counts the elements that each operation reads and writes, as {@link DenseWork} does. */
  private double bytesPerSecond() {
    Kernels kernels = Kernels.on(world.device());
    try (var arena = TensorArena.on(world.device())) {
      Tensor x = rows(hidden, arena);
      Tensor y = rows(hidden, arena);
      Tensor terms = rows(hidden, arena);
      Tensor weight = arena.allocate(dtype, hidden).fill(1);
      Tensor heads = rows(Math.max(1, hidden / dim) * dim, arena);
      Tensor positions = arena.allocate(DType.I32, TOKENS).fill(TOKENS);
      Tensor ropeFrequencies = arena.allocate(DType.I64, dim / 2).fill(1e15);
      Tensor gateUp = rows(2 * inner, arena);
      Tensor activation = rows(inner, arena);
      double seconds =
          seconds(
              () -> kernels.rmsNorm(y, x, weight, 1),
              () -> kernels.rmsNormBackward(y, terms, x, weight, 1),
              () -> kernels.rotate(heads, positions, ropeFrequencies, 1, false),
              () -> kernels.swiglu(activation, gateUp),
              () -> kernels.swigluBackward(gateUp, activation));
      long elements = 6 * hidden + 2 * heads.size(1) + 9 * inner;
      return (double) elements * TOKENS * dtype.byteSize() / seconds;
    }
  }

  /** Inputs are zeros, because other values would decay into slow subnormals over the runs. */
  private Tensor rows(long width, TensorArena arena) {
    return arena.allocate(dtype, TOKENS, width).fill(0);
  }

  /** Returns the best of five times for all ranks to do the steps, by rank 0's clock. */
  private double seconds(Runnable... steps) {
    double best = Double.MAX_VALUE;
    for (int run = 0; run < RUNS; run++) {
      world.barrier().await();
      long start = System.nanoTime();
      for (Runnable step : steps) {
        step.run();
      }
      world.barrier().await();
      best = Math.min(best, (double) (System.nanoTime() - start + 1) / 1e9);
    }
    return world.allGatherDoubles(best)[0][0];
  }

  private static double rounded(double value) {
    return BigDecimal.valueOf(value).round(new MathContext(4)).doubleValue();
  }
}
