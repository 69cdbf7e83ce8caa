package io.github.ulysses4j.memory;

import java.util.concurrent.Executor;

/**
 * One rank's share of a processor: where its tensors live, and what runs work on them. Each device
 * has its own {@link MemoryPool}, so ranks in one process are counted and limited apart. Tensors of
 * different CPU devices mix freely.
 *
 * <p>Whoever opens a device closes it. Any thread may use it.
 */
public abstract sealed class Device implements AutoCloseable permits CpuDevice {
  Device() {}

  /** Returns the process's default CPU device. It holds wrapped tensors, and is never closed. */
  public static Device cpu() {
    return CpuDevice.DEFAULT;
  }

  /**
   * Opens a CPU device with a pool of its own, which computes on the process's one set of worker
   * threads. There is a worker for each processor, unless the system property {@code
   * ulysses4j.threads} gives another number before the first use.
   */
  public static Device openCpu() {
    return new CpuDevice(Workers.onSharedThreads());
  }

  /**
   * Opens a CPU device that computes on the calling thread and on up to {@code threads - 1} tasks
   * of the caller's executor. Work completes even if the executor is busy or refuses the tasks.
   */
  public static Device openCpu(Executor executor, int threads) {
    return new CpuDevice(Workers.onCallersThreads(executor, threads));
  }

  /** Returns the pool from which arenas on this device allocate. */
  public abstract MemoryPool memory();

  /** Returns the host threads that compute for this device. */
  public abstract Workers workers();

  /**
   * Frees the cached memory, and refuses further allocation. Tensors in use stay valid until their
   * arenas close. Closing twice is harmless.
   */
  @Override
  public abstract void close();

  /** Copies between checked tensors of one shape, converting the elements if the types differ. */
  abstract void copy(Tensor target, Tensor source);

  /** Adds between checked tensors of one shape. */
  abstract void add(Tensor target, Tensor source);
}
