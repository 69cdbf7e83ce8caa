package io.github.ulysses4j.memory;

import io.github.ulysses4j.bindings.cublas.Cublas;
import io.github.ulysses4j.bindings.cuda.CudaContext;
import io.github.ulysses4j.bindings.cuda.CudaModule;
import io.github.ulysses4j.bindings.cuda.CudaStream;
import io.github.ulysses4j.bindings.cuda.Gpu;
import io.github.ulysses4j.memory.cuda.ElementwiseKernels;
import java.nio.ByteBuffer;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;

/**
 * What a {@link CudaDevice} shares with its communication sibling. It lasts until both pools are
 * closed and empty, so that tensors can outlive their device's closing.
 */
final class CudaResources {
  final CudaDevice main;
  final CudaDevice communication;
  final CudaAllocator allocator;
  final MemoryPool memory;
  final CpuDevice pinned;
  final ElementwiseKernels kernels;
  final StreamEvent.Open marks = new StreamEvent.Open(this::runGuards);
  final List<Runnable> guards = new CopyOnWriteArrayList<>();

  /** How to release each thing, the newest first. */
  private final Deque<Runnable> owned;

  private final Map<Image, CudaModule> modules = new ConcurrentHashMap<>();
  private final Map<CudaStream, Cublas> handles = new ConcurrentHashMap<>();
  private final AtomicInteger livePools = new AtomicInteger(2);
  private volatile boolean released;

  private CudaResources(CudaStream stream, Deque<Runnable> owned) {
    this.owned = owned;
    CudaContext context = stream.context();
    if (!context.gpu().supportsMemoryPools()) {
      throw new UnsupportedOperationException(
          "%s has no stream-ordered allocator, which tensors need. On a virtual GPU, enable unified memory."
              .formatted(context.gpu()));
    }
    // A transfer's few blocks must start while a kernel fills the chip, or nothing would overlap.
    CudaStream urgent = context.createStream(context.highestStreamPriority());
    owned.push(urgent::close);
    var pool = context.createMemoryPool();
    owned.push(pool::close);
    owned.push(marks::close);
    main = new CudaDevice(this, stream);
    communication = new CudaDevice(this, urgent);
    allocator = new CudaAllocator(this, pool);
    memory = new MemoryPool(allocator);
    pinned = new CpuDevice(Workers.onSharedThreads(), new PinnedAllocator(this));
    kernels = ElementwiseKernels.load(context, owned::push);
  }

  static CudaResources inPrimaryContext(Gpu gpu) {
    var owned = new ConcurrentLinkedDeque<Runnable>();
    return orRelease(
        owned,
        () -> {
          CudaContext context = CudaContext.retainPrimary(gpu);
          owned.push(context::close);
          CudaStream stream = context.createStream();
          owned.push(stream::close);
          return new CudaResources(stream, owned);
        });
  }

  static CudaResources onCallersStream(CudaStream stream) {
    var owned = new ConcurrentLinkedDeque<Runnable>();
    return orRelease(owned, () -> new CudaResources(stream, owned));
  }

  private static CudaResources orRelease(Deque<Runnable> owned, Supplier<CudaResources> open) {
    try {
      return open.get();
    } catch (Throwable e) {
      owned.forEach(CudaResources::despiteFailure);
      throw e;
    }
  }

  /** A module's global variables are safe only in one stream's order, so each has its own. */
  private record Image(CudaStream stream, ByteBuffer bytes) {}

  CudaModule module(CudaStream stream, byte[] image) {
    return modules.computeIfAbsent(
        new Image(stream, ByteBuffer.wrap(image.clone())),
        _ -> {
          CudaModule module = main.context().loadModule(image);
          owned.push(module::close);
          return module;
        });
  }

  Cublas cublasFor(CudaStream stream) {
    return handles.computeIfAbsent(
        stream,
        _ -> {
          Cublas handle = Cublas.create(stream);
          owned.push(handle::close);
          return handle;
        });
  }

  /** A graph would replay the work on memory that the pool has since given to other tensors. */
  void refuseCapture(CudaStream stream) {
    if (stream.isCapturing()) {
      throw new IllegalStateException(
          ("The stream of %s is being captured into a CUDA graph, but work on tensors cannot be"
                  + " replayed. End the capture before this call.")
              .formatted(main));
    }
  }

  void runGuards() {
    guards.forEach(Runnable::run);
  }

  boolean isReleased() {
    return released;
  }

  void close() {
    memory.close();
    pinned.close();
  }

  void poolDrained() {
    if (livePools.decrementAndGet() == 0) {
      released = true;
      List.of(communication, main).forEach(device -> despiteFailure(device::synchronize));
      owned.forEach(CudaResources::despiteFailure);
    }
  }

  /**
   * Runs a step of cleaning up. On a GPU that has failed every call fails, and an exception from
   * here would leave the other steps undone.
   */
  static void despiteFailure(Runnable step) {
    try {
      step.run();
    } catch (RuntimeException e) {
      System.getLogger(CudaDevice.class.getName())
          .log(System.Logger.Level.DEBUG, "Could not release a GPU's resource.", e);
    }
  }
}
