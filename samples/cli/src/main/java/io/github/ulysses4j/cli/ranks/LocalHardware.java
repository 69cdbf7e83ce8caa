package io.github.ulysses4j.cli.ranks;

import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.MemoryPool;
import io.github.ulysses4j.transformer.model.ModelConfig;
import io.github.ulysses4j.transformer.plan.DenseCalibration;

/** Measures the machines that a command's ranks run on. */
public final class LocalHardware {
  private static final double GIB = 1 << 30;

  /**
   * The smallest probes may take this much even under a lower memory limit, so that the refusal
   * comes from the job, and gives the job's size.
   */
  private static final long PROBE_BYTES_PER_DIM = 64 << 10;

  private static final long PROBE_BYTES_PER_PEER = 16 << 10;

  private LocalHardware() {}

  /** As {@link Hardware#measure}, but adds the host's free memory. Every rank calls it. */
  public static Hardware measure(RankContext context, AttentionShape shape, long memoryLimit) {
    Communicator world = context.world();
    CommandEnvironment env = context.env();
    int node = env.processes() > 1 ? env.localProcesses() : world.size();
    MemoryPool pool = world.device().memory();
    long smallestProbes =
        PROBE_BYTES_PER_DIM * Math.max(shape.dim(), shape.valueDim())
            + PROBE_BYTES_PER_PEER * world.size();
    Hardware measured;
    try {
      pool.setLimit(Math.max(memoryLimit, smallestProbes));
      measured = Hardware.measure(world, shape, node);
    } finally {
      pool.setLimit(Long.MAX_VALUE);
      pool.resetPeak();
    }

    double free = Math.clamp(context.env().system().availableBytes() / GIB, 1e-6, 1e9);
    Hardware hardware = measured.with("host.memory", free);
    return hardware.isGpu()
        ? hardware
        : hardware.with(
            "device.memory",
            hardware.get("device.shared") > 0 ? free : Math.max(1e-6, free / node));
  }

  /** As {@link #measure}, with the rates of a model's work outside attention. */
  public static Hardware measure(
      RankContext context, ModelConfig config, AttentionShape shape, long memoryLimit) {
    Hardware hardware = measure(context, shape, memoryLimit);
    MemoryPool pool = context.world().device().memory();
    try {
      return DenseCalibration.refine(hardware, context.world(), config, shape.dtype(), memoryLimit);
    } finally {
      pool.trim();
      pool.resetPeak();
    }
  }

  /** Returns the hardware with each rank's memory capped at {@code limit}. */
  public static Hardware limited(Hardware hardware, int ranks, long limit) {
    double sharingRanks =
        hardware.get("device.shared") > 0 ? Math.min(ranks, hardware.get("node.ranks")) : 1;
    double most = Math.max(1e-6, sharingRanks * limit / GIB);
    return hardware.with("device.memory", Math.min(hardware.get("device.memory"), most));
  }
}
