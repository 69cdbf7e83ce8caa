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
 * Times a model's own products and fused operations. On a CPU a narrow model's products are slower
 * than square ones, and arithmetic limits the fused operations before memory does.
 */
public final class DenseCalibration {
  private static final int MOST_HIDDEN = 512;
  private static final int MOST_INNER = 1408;
  private static final int TOKENS = 2048;

  /** No probe takes more of a rank's memory. */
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
    this.hidden = Math.min(config.hidden(), MOST_HIDDEN);
    this.inner = Math.min(config.inner(), MOST_INNER);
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

  /** Times the MLP's products, forward and backward. */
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
      Tensor turns = arena.allocate(DType.I64, dim / 2).fill(1e15);
      Tensor gateUp = rows(2 * inner, arena);
      Tensor activation = rows(inner, arena);
      double seconds =
          seconds(
              () -> kernels.rmsNorm(y, x, weight, 1),
              () -> kernels.rmsNormBackward(y, terms, x, weight, 1),
              () -> kernels.rotate(heads, positions, turns, 1, false),
              () -> kernels.swiglu(activation, gateUp),
              () -> kernels.swigluBackward(gateUp, activation));
      long elements = 6 * hidden + 2 * heads.size(1) + 9 * inner;
      return (double) elements * TOKENS * dtype.byteSize() / seconds;
    }
  }

  /** Zeros stay zeros, where other values would drift into slow subnormals from run to run. */
  private Tensor rows(long width, TensorArena arena) {
    return arena.allocate(dtype, TOKENS, width).fill(0);
  }

  /** Returns the best time, as rank 0 saw it, in which all ranks do the work. */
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
