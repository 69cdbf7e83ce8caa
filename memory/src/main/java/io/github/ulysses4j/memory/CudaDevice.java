package io.github.ulysses4j.memory;

import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.cuda.CudaContext;
import io.github.ulysses4j.bindings.cuda.CudaModule;
import io.github.ulysses4j.bindings.cuda.CudaStream;
import io.github.ulysses4j.bindings.cuda.Gpu;
import io.github.ulysses4j.memory.cuda.CudaElementwise;
import io.github.ulysses4j.memory.cuda.CudaMatmul;
import io.github.ulysses4j.memory.internal.LeaseGroup;
import io.github.ulysses4j.memory.layout.Geometry;
import io.github.ulysses4j.memory.layout.MatmulOperands;
import io.github.ulysses4j.memory.layout.ViewPair;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;

/**
 * A stream of one GPU, with a pool of that GPU's memory. Several devices can share a GPU.
 *
 * <p><b>Order.</b> Operations are queued on the stream, and return at once. A tensor may be closed
 * while work on it is queued. A copy or an add between two devices runs on the target's stream:
 * after the work already queued on the source's stream, and before that stream's later work. A
 * failure on the GPU is thrown by some later call, as a {@link
 * io.github.ulysses4j.bindings.cuda.CudaException}.
 *
 * <p><b>The host.</b> Copies to and from {@link #pinned} tensors are queued too, as are fills and
 * uploads of up to 64 KiB. Any other copy that involves the host returns once it is done.
 *
 * <p>Whoever opens a device closes it. The device frees its GPU resources once its last tensor is
 * closed too, after waiting for its queued work. Any thread may use it, and no call changes the
 * thread's current CUDA context.
 */
public final class CudaDevice extends Device {
  final CudaResources resources;
  private final CudaStream stream;

  CudaDevice(CudaResources resources, CudaStream stream) {
    this.resources = resources;
    this.stream = stream;
  }

  /** Returns the number of GPUs, which is 0 where there is no usable driver. */
  public static int count() {
    return Cuda.isAvailable() ? Cuda.deviceCount() : 0;
  }

  /** Opens a device with a new stream in a GPU's primary context. GPUs count from 0. */
  public static CudaDevice open(int ordinal) {
    return CudaResources.inPrimaryContext(Cuda.device(ordinal)).main;
  }

  /**
   * Opens a device on the caller's stream, in that stream's context, primary or not. The caller
   * keeps the stream and the context open until the device and its tensors are closed.
   */
  public static CudaDevice open(CudaStream stream) {
    return CudaResources.open(_ -> stream).main;
  }

  /** Returns the GPU. */
  public Gpu gpu() {
    return context().gpu();
  }

  /** Returns the context, which the caller must not close. */
  public CudaContext context() {
    return stream.context();
  }

  /** Returns the stream, which the caller must not close. Prefer {@link #submit} for tensors. */
  public CudaStream stream() {
    return stream;
  }

  /**
   * Returns a CPU device whose pool holds pinned (page-locked) memory, and which closes with this
   * device. Reading or writing a pinned tensor from Java, or asking for its segment, first waits
   * for the GPU work queued on that tensor or on any view of it.
   */
  public Device pinned() {
    return resources.pinned;
  }

  /**
   * Returns a contiguous tensor over the caller's device memory, without a copy. The caller keeps
   * the memory allocated until the work queued on it is done.
   */
  public Tensor wrap(long address, DType dtype, long... shape) {
    return DevicePointers.wrap(this, address, dtype, Geometry.contiguous(shape));
  }

  /** As {@link #wrap(long, DType, long...)}, with a stride for each axis, in elements. */
  public Tensor wrap(long address, DType dtype, long[] shape, long[] strides) {
    return DevicePointers.wrap(this, address, dtype, Geometry.strided(shape, strides));
  }

  /** Returns the address of the first element of a tensor of this GPU, or of a pinned one. */
  public long addressOf(Tensor tensor) {
    regionOf(tensor);
    tensor.storage().markExposed();
    return tensor.address();
  }

  /**
   * Lets the caller queue work of its own, such as a kernel, that uses tensors of this device or
   * pinned tensors. The pool reuses their memory, and the host reads it, only after that work has
   * finished.
   */
  public void submit(List<Tensor> used, Consumer<CudaStream> work) {
    resources.refuseCapture(stream);
    try (var leases = new LeaseGroup()) {
      Set<CudaRegion> regions = Collections.newSetFromMap(new IdentityHashMap<>());
      used.forEach(tensor -> regions.add(regionOf(leases.hold(tensor))));
      regions.forEach(region -> region.beforeUse(this));
      try {
        work.accept(stream);
      } finally {
        regions.forEach(region -> region.afterUse(this));
      }
    }
  }

  /**
   * Loads the caller's kernels from a fatbin, a cubin or PTX text. The device owns the module, and
   * returns the same module for an equal image. Look up the module's functions before any
   * collective is in flight, since a look-up can wait for the GPU.
   */
  public CudaModule load(byte[] image) {
    return resources.module(stream, image);
  }

  /** Returns whether the tensor is pinned, in this context, or in a pool open to this GPU. */
  boolean canAddress(Tensor tensor) {
    return tensor.storage().region() instanceof CudaRegion region && region.isAddressableBy(this);
  }

  @Override
  public MemoryPool memory() {
    return resources.memory;
  }

  @Override
  public Workers workers() {
    return resources.pinned.workers();
  }

  @Override
  public CudaDevice communication() {
    return resources.communication;
  }

  @Override
  public Event record() {
    return StreamEvent.record(resources, stream);
  }

  @Override
  public void waitFor(Event event) {
    if (event instanceof StreamEvent recorded) {
      recorded.makeWait(stream);
    }
  }

  @Override
  public void synchronize() {
    stream.synchronize();
    resources.runGuards();
  }

  @Override
  public void close() {
    resources.close();
  }

  @Override
  Storage allocate(long bytes) {
    Storage storage = super.allocate(bytes);
    try {
      CudaElementwise.orderAfter(this, resources.main); // blocks are reused in that stream's order
    } catch (RuntimeException e) {
      storage.close();
      throw e;
    }
    return storage;
  }

  @Override
  boolean reaches(MemoryRegion region) {
    return region instanceof CudaRegion memory
        && !region.isOnHost()
        && memory.isAddressableBy(this);
  }

  @Override
  void copy(List<ViewPair> pairs) {
    new CudaElementwise(this, CudaElementwise.Mode.COPY).run(pairs);
  }

  @Override
  void add(ViewPair pair) {
    new CudaElementwise(this, CudaElementwise.Mode.ADD).run(List.of(pair));
  }

  @Override
  void multiply(MatmulOperands product) {
    CudaMatmul.run(this, product);
  }

  private CudaRegion regionOf(Tensor tensor) {
    tensor.checkOpen();
    if (!canAddress(tensor)) {
      throw new IllegalArgumentException(
          "Tensor %s is on %s, out of the reach of %s. Copy it there first."
              .formatted(tensor, tensor.device(), this));
    }
    return (CudaRegion) tensor.storage().region();
  }

  /** Returns the GPU's ordinal in the usual form, such as {@code cuda:0}. */
  @Override
  public String toString() {
    return "cuda:" + gpu().ordinal();
  }
}
