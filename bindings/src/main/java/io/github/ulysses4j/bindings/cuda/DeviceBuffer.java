package io.github.ulysses4j.bindings.cuda;

import io.github.ulysses4j.bindings.cuda.raw.cuda_h;
import io.github.ulysses4j.bindings.internal.Require;

/**
 * One allocation of device memory. Any number of threads may use it. Its maker closes it, which
 * first waits for all work in its context.
 */
public final class DeviceBuffer extends CudaResource {
  private final long address;
  private final long byteSize;

  private DeviceBuffer(CudaContext context, long address, long byteSize) {
    super(context, true);
    this.address = address;
    this.byteSize = byteSize;
  }

  static DeviceBuffer allocate(CudaContext context, long bytes) {
    Require.atLeast(1, bytes, "The size in bytes");
    return new DeviceBuffer(
        context,
        context.fetchBlocking("cuMemAlloc_v2", out -> cuda_h.cuMemAlloc_v2(out, bytes)),
        bytes);
  }

  /** Returns the {@code CUdeviceptr}. It is a number, so that Java cannot read through it. */
  public long address() {
    checkOpen();
    return address;
  }

  /** Returns its size in bytes. */
  public long byteSize() {
    return byteSize;
  }

  @Override
  protected void release() {
    context().freeWhenIdle("cuMemFree_v2", () -> cuda_h.cuMemFree_v2(address));
  }
}
