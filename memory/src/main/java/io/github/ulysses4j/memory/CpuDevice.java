package io.github.ulysses4j.memory;

/** Host memory and host threads. Every operation has finished when it returns. */
final class CpuDevice extends Device {
  static final CpuDevice DEFAULT = new CpuDevice(Workers.onSharedThreads());

  private final MemoryPool memory = new MemoryPool();
  private final Workers workers;

  CpuDevice(Workers workers) {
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
  void copy(Tensor target, Tensor source) {
    new StridedLoop(target, source).run(workers, () -> RunOps.copy(target, source));
  }

  @Override
  void add(Tensor target, Tensor source) {
    new StridedLoop(target, source).run(workers, () -> RunOps.add(target, source));
  }

  @Override
  public String toString() {
    return "cpu";
  }
}
