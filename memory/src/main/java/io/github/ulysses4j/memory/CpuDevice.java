package io.github.ulysses4j.memory;

import io.github.ulysses4j.memory.cpu.CpuElementwise;
import io.github.ulysses4j.memory.cpu.CpuMatmul;
import io.github.ulysses4j.memory.cpu.StridedLoop;
import io.github.ulysses4j.memory.layout.ViewPair;
import java.util.List;

/** Host memory and host threads. Every operation has finished when it returns. */
final class CpuDevice extends Device {
  static final CpuDevice DEFAULT = new CpuDevice(Workers.onSharedThreads());

  private final MemoryPool memory;
  private final Workers workers;

  CpuDevice(Workers workers) {
    this(workers, new HostAllocator());
  }

  CpuDevice(Workers workers, BlockAllocator blocks) {
    this.memory = new MemoryPool(blocks);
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
  void copy(List<ViewPair> moves) {
    for (ViewPair move : moves) {
      Tensor target = move.target();
      Tensor source = move.source();
      if (source.device() instanceof CudaDevice gpu) {
        gpu.copy(List.of(move));
      } else {
        new StridedLoop(target, source).run(workers, () -> CpuElementwise.copy(target, source));
      }
    }
  }

  @Override
  void add(ViewPair move) {
    new StridedLoop(move.target(), move.source())
        .run(workers, () -> CpuElementwise.add(move.target(), move.source()));
  }

  @Override
  void multiply(Matmul.Product product) {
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
