package io.github.ulysses4j.memory;

import io.github.ulysses4j.memory.cpu.CpuElementwise;
import io.github.ulysses4j.memory.cpu.CpuMatmul;
import io.github.ulysses4j.memory.cpu.StridedLoop;
import io.github.ulysses4j.memory.layout.MatmulOperands;
import io.github.ulysses4j.memory.layout.ViewPair;
import java.util.List;

/** Host memory and host threads. Every operation has finished when it returns. */
final class CpuDevice extends Device {
  static final CpuDevice DEFAULT = new CpuDevice(Workers.onSharedThreads(), new HostAllocator());

  private final MemoryPool memory;
  private final Workers workers;

  CpuDevice(Workers workers, BlockAllocator allocator) {
    this.memory = new MemoryPool(allocator);
    this.workers = workers;
  }

  @Override
  public MemoryPool memory() {
    return memory;
  }

  @Override
  public Workers workers() {
    return workers;
  }

  @Override
  public void close() {
    if (this == DEFAULT) {
      memory.trim();
    } else {
      memory.close();
    }
  }

  @Override
  public Device communication() {
    return this;
  }

  @Override
  public Event record() {
    return Done.EVENT;
  }

  @Override
  public void waitFor(Event event) {
    event.synchronize();
  }

  @Override
  public void synchronize() {}

  @Override
  boolean reaches(MemoryRegion region) {
    return region.isOnHost();
  }

  @Override
  void copy(List<ViewPair> pairs) {
    for (ViewPair pair : pairs) {
      if (pair.source().device() instanceof CudaDevice gpu) {
        gpu.copy(List.of(pair));
      } else {
        StridedLoop.run(pair, workers, CpuElementwise::copy);
      }
    }
  }

  @Override
  void add(ViewPair pair) {
    StridedLoop.run(pair, workers, CpuElementwise::add);
  }

  @Override
  void multiply(MatmulOperands product) {
    CpuMatmul.run(product, workers);
  }

  @Override
  public String toString() {
    return "cpu";
  }

  enum Done implements Event {
    EVENT;

    @Override
    public boolean isDone() {
      return true;
    }

    @Override
    public void synchronize() {}

    @Override
    public void close() {}
  }
}
