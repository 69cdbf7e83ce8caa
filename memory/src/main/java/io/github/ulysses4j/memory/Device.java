package io.github.ulysses4j.memory;

import io.github.ulysses4j.memory.internal.LeaseGroup;
import io.github.ulysses4j.memory.layout.MatmulOperands;
import io.github.ulysses4j.memory.layout.ViewPair;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Executor;

/**
 * One rank's share of a CPU or a GPU: it holds the rank's tensors and runs their operations. Each
 * device has its own {@link MemoryPool}, so the memory of ranks in one process is counted and
 * limited separately. An operation may mix tensors of different CPU devices.
 *
 * <p>A device runs its work in the order given. On the CPU each operation has finished when it
 * returns; a {@link CudaDevice} queues them.
 *
 * <p>Whoever opens a device closes it. Any thread may use it.
 */
public abstract sealed class Device implements AutoCloseable permits CpuDevice, CudaDevice {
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
    return new CpuDevice(Workers.onSharedThreads(), new HostAllocator());
  }

  /**
   * Opens a CPU device that computes on the calling thread and on up to {@code threads - 1} tasks
   * of the caller's executor. Work completes even if the executor is busy or refuses the tasks.
   */
  public static Device openCpu(Executor executor, int threads) {
    return new CpuDevice(Workers.onCallersThreads(executor, threads), new HostAllocator());
  }

  /**
   * Opens a CPU device whose pool holds memory-mapped files in a folder, for tensors that do not
   * fit in memory. The files are unlinked at once, so none outlives the process. Each tensor takes
   * one mapping, and a process may have some tens of thousands. On a full disk, allocating throws
   * {@link java.io.UncheckedIOException}.
   *
   * @throws IllegalArgumentException if the folder cannot be written
   */
  public static Device openFiles(Path folder) {
    return new CpuDevice(Workers.onSharedThreads(), new MappedFileAllocator(folder));
  }

  /** Returns the pool from which arenas on this device allocate. */
  public abstract MemoryPool memory();

  /** Returns the host threads that compute for this device. */
  public abstract Workers workers();

  /**
   * Returns the device for transfers that overlap this device's work. On a GPU it shares this
   * device's pool and lifetime but has its own stream; use events to order the two streams. Use
   * {@link Tensor#on} to run an operation there. A CPU device returns itself.
   */
  public abstract Device communication();

  /** Marks the end of the work queued so far. The caller closes the event. */
  public abstract Event record();

  /** Makes later work wait for an event of any device. A GPU does not block the caller for it. */
  public abstract void waitFor(Event event);

  /** Blocks until the work queued so far has finished, and throws if it failed. */
  public abstract void synchronize();

  /**
   * Copies each source into the target at the same index, as {@link Tensor#copyFrom} does, but in
   * no particular order. A GPU does up to 256 copies within its own memory in one kernel.
   *
   * @param targets tensors that this device can work on, or host tensors
   * @throws IllegalArgumentException if a target shares memory with a source or another target,
   *     unless it is exactly the same view as its own source
   */
  public final void copyAll(List<Tensor> targets, List<Tensor> sources) {
    if (targets.size() != sources.size()) {
      throw new IllegalArgumentException(
          "There are %d targets and %d sources. Give one source for each target."
              .formatted(targets.size(), sources.size()));
    }
    try (var leases = new LeaseGroup()) {
      var pairs = new ArrayList<ViewPair>();
      for (int i = 0; i < targets.size(); i++) {
        Tensor target = leases.hold(targets.get(i));
        target.checkTargetOf(sources.get(i), "copy");
        boolean onHost = target.storage().region().isOnHost();
        Tensor source = leases.hold(sources.get(i));
        if (!Overlaps.areSame(target, source)) {
          pairs.add(new ViewPair(onHost ? target : target.on(this), source));
        }
      }
      var overlap = Overlaps.among(pairs.stream().map(ViewPair::target).toList(), sources);
      if (overlap.isPresent()) {
        throw new IllegalArgumentException(
            ("The target %s overlaps %s, another view of these copies, which run in no set"
                    + " order. Copy through another tensor.")
                .formatted(overlap.get().getFirst(), overlap.get().getLast()));
      }
      copy(pairs);
    }
  }

  /**
   * Frees the cached memory, and refuses further allocation. Tensors in use stay valid until their
   * arenas close. Closing twice is harmless.
   */
  @Override
  public abstract void close();

  Storage allocate(long bytes) {
    return memory().allocate(this, bytes);
  }

  /** Returns whether this device can run operations on tensors over this memory. */
  abstract boolean reaches(MemoryRegion region);

  /** Copies, converting the elements where the types differ. */
  abstract void copy(List<ViewPair> pairs);

  abstract void add(ViewPair pair);

  abstract void multiply(MatmulOperands product);
}
