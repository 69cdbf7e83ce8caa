package io.github.ulysses4j.memory;

import io.github.ulysses4j.bindings.cublas.Cublas;
import io.github.ulysses4j.bindings.cuda.CudaContext;
import io.github.ulysses4j.bindings.cuda.CudaException;
import io.github.ulysses4j.bindings.cuda.CudaModule;
import io.github.ulysses4j.bindings.cuda.CudaStream;
import io.github.ulysses4j.bindings.cuda.Gpu;
import io.github.ulysses4j.memory.cuda.ElementwiseKernels;
import java.nio.ByteBuffer;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Function;
import java.util.function.Supplier;

/**
 * The context, streams, pools and kernels that a {@link CudaDevice} shares with its communication
 * device. They last until the device pool and the pinned pool are both closed and empty, so that
 * tensors stay valid after their device is closed.
 */
final class CudaResources {
  final CudaDevice main;
  final CudaDevice communication;
  final CudaAllocator allocator;
  final MemoryPool memory;
  final CpuDevice pinned;
  final ElementwiseKernels kernels;
  final Set<StreamEvent> openEvents = ConcurrentHashMap.newKeySet();
  final List<Runnable> guards = new CopyOnWriteArrayList<>();

  /** The action that releases each resource, newest first. */
  private final Deque<Runnable> owned;

  private final Map<ModuleKey, CudaModule> modules = new ConcurrentHashMap<>();
  private final Map<CudaStream, Cublas> cublasHandles = new ConcurrentHashMap<>();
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
    // Transfers get the highest priority. Their few thread blocks must start while a compute
    // kernel fills the GPU, or the two would not overlap.
    CudaStream highPriority = context.createStream(context.highestStreamPriority());
    owned.push(highPriority::close);
    var pool = context.createMemoryPool();
    owned.push(pool::close);
    owned.push(() -> openEvents.forEach(StreamEvent::closeWithDevice));
    main = new CudaDevice(this, stream);
    communication = new CudaDevice(this, highPriority);
    allocator = new CudaAllocator(this, pool);
    memory = new MemoryPool(allocator);
    pinned = new CpuDevice(Workers.onSharedThreads(), new PinnedAllocator(this));
    kernels = ElementwiseKernels.load(context, owned::push);
  }

  static CudaResources inPrimaryContext(Gpu gpu) {
    return open(
        owned -> {
          CudaContext context = CudaContext.retainPrimary(gpu);
          owned.push(context::close);
          CudaStream stream = context.createStream();
          owned.push(stream::close);
          return stream;
        });
  }

  /** Opens the resources on the stream that the function makes. A failure releases them all. */
  static CudaResources open(Function<Deque<Runnable>, CudaStream> mainStream) {
    var owned = new ConcurrentLinkedDeque<Runnable>();
    try {
      return new CudaResources(mainStream.apply(owned), owned);
    } catch (Throwable e) {
      owned.forEach(CudaResources::ignoringFailure);
      throw e;
    }
  }

  /** Each stream has its own copy of a module, so that no two race on its global variables. */
  private record ModuleKey(CudaStream stream, ByteBuffer bytes) {}

  CudaModule module(CudaStream stream, byte[] image) {
    return modules.computeIfAbsent(
        new ModuleKey(stream, ByteBuffer.wrap(image.clone())),
        _ -> {
          CudaModule module = main.context().loadModule(image);
          owned.push(module::close);
          return module;
        });
  }

  Cublas cublasFor(CudaStream stream) {
    return cublasHandles.computeIfAbsent(
        stream,
        _ -> {
          Cublas handle = Cublas.create(stream);
          owned.push(handle::close);
          return handle;
        });
  }

  /** Refuses graph capture: a replay would use memory that the pool has since given away. */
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

  void onPoolEmptied() {
    if (livePools.decrementAndGet() == 0) {
      released = true;
      List.of(communication, main).forEach(device -> ignoringFailure(device::synchronize));
      owned.forEach(CudaResources::ignoringFailure);
    }
  }

  static <T> Optional<T> unlessOutOfMemory(Supplier<T> allocation) {
    try {
      return Optional.of(allocation.get());
    } catch (CudaException e) {
      if (e.isOutOfMemory()) {
        return Optional.empty();
      }
      throw e;
    }
  }

  /**
   * Runs a clean-up step, and only logs its failure. After a GPU fault every driver call fails, and
   * an exception from here would skip the remaining steps.
   */
  static void ignoringFailure(Runnable step) {
    try {
      step.run();
    } catch (RuntimeException e) {
      System.getLogger(CudaDevice.class.getName())
          .log(System.Logger.Level.DEBUG, "Could not release a GPU's resource.", e);
    }
  }
}
