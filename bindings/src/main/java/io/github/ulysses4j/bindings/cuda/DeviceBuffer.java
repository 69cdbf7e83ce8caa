package io.github.ulysses4j.bindings.cuda;

import io.github.ulysses4j.bindings.cuda.raw.cuda_h;

/**
 * One allocation of device memory. Any number of threads may use it, and its creator closes it.
 * Closing first waits for all work in the context.
 */
public final class DeviceBuffer extends CudaResource {
  private final long address;
  private final long byteSize;

  DeviceBuffer(CudaContext context, long address, long byteSize) {
    super(context, true);
    this.address = address;
    this.byteSize = byteSize;
  }

  /** Returns the {@code CUdeviceptr}, as a number so that Java code cannot dereference it. */
  public long address() {
    checkOpen();
    return address;
  }

  /** Returns the size in bytes. */
  public long byteSize() {
    return byteSize;
  }

  @Override
  protected void release() {
    context.freeWhenIdle("cuMemFree_v2", () -> cuda_h.cuMemFree_v2(address));
  }
}
