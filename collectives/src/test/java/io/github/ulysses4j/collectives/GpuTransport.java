package io.github.ulysses4j.collectives;

import io.github.ulysses4j.memory.CudaDevice;
import java.time.Duration;
import java.util.List;

/** The ways in which ranks on GPUs can be connected. In a test, all of them are threads. */
public enum GpuTransport {
  THREADS,
  NCCL_THREADS,
  NCCL_PROCESSES,
  LINK;

  /** Returns whether the ranks meet on the host, so that a failed call throws at once. */
  public boolean meetsOnHost() {
    return this != NCCL_PROCESSES;
  }

  /** Returns a new world's communicators by rank, on the caller's devices. */
  public List<Communicator> connect(List<CudaDevice> devices, Duration timeout) {
    Ranks threads = Ranks.of(devices.size()).withTimeout(timeout).withDevices(devices::get);
    return switch (this) {
      case THREADS -> threads.connect();
      case NCCL_THREADS -> threads.withNccl().connect();
      case NCCL_PROCESSES -> GpuFixture.asProcesses(devices, timeout);
      case LINK -> MemoryLinks.unbuffered().connect(devices, timeout);
    };
  }
}
