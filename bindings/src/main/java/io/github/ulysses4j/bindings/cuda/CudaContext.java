package io.github.ulysses4j.bindings.cuda;

import static java.lang.foreign.ValueLayout.ADDRESS;

import io.github.ulysses4j.bindings.LibraryUnavailableException;
import io.github.ulysses4j.bindings.cuda.raw.cuda_h;
import io.github.ulysses4j.bindings.internal.OsThread;
import io.github.ulysses4j.bindings.internal.OutParameters;
import io.github.ulysses4j.bindings.internal.Require;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.IntSupplier;
import java.util.function.ToIntFunction;
import org.jspecify.annotations.Nullable;

/**
 * A CUDA context, which creates streams, events, memory and modules. Any number of threads may use
 * it. Each call makes the context current, and restores the thread's previous context before it
 * returns.
 *
 * <p>Its creator closes it, once no other thread is using it. Closing also closes every resource
 * that was created through this object and is still open. Closing a borrowed context does not
 * destroy the caller's {@code CUcontext}.
 */
public final class CudaContext implements AutoCloseable {
  /** The target of out-parameters that nothing reads. All threads share it. */
  private static final MemorySegment UNREAD = Arena.global().allocate(ADDRESS);

  private final MemorySegment handle;
  private final Gpu gpu;
  private final Runnable release;
  final OpenResources resources = new OpenResources();
  private final AtomicBoolean closing = new AtomicBoolean();
  private volatile boolean open = true;
  private volatile @Nullable CudaException failure;

  private CudaContext(MemorySegment handle, Gpu gpu, Runnable release) {
    this.handle = handle;
    this.gpu = gpu;
    this.release = release;
  }

  /** Retains the GPU's primary context, which is the one that CUDA's runtime libraries use. */
  public static CudaContext retainPrimary(Gpu gpu) {
    long handle =
        Cuda.fetchLong(
            "cuDevicePrimaryCtxRetain", out -> cuda_h.cuDevicePrimaryCtxRetain(out, gpu.handle()));
    return new CudaContext(
        MemorySegment.ofAddress(handle),
        gpu,
        () ->
            CudaException.check(
                cuda_h.cuDevicePrimaryCtxRelease_v2(gpu.handle()), "cuDevicePrimaryCtxRelease_v2"));
  }

  /** Creates a context other than the primary one. This needs a driver for CUDA 12.5 or later. */
  public static CudaContext create(Gpu gpu) {
    if (!Cuda.DRIVER.has("cuCtxCreate_v4")) {
      throw new LibraryUnavailableException(
          Cuda.library()
              + " lacks cuCtxCreate_v4, which dates from 12.5. Use retainPrimary, or update the driver.");
    }
    var handle = MemorySegment.ofAddress(OsThread.blocking(() -> createDetached(gpu)));
    return new CudaContext(
        handle, gpu, () -> CudaException.check(cuda_h.cuCtxDestroy_v2(handle), "cuCtxDestroy_v2"));
  }

  /** Borrows a caller's {@code CUcontext}, which must outlive the result. */
  public static CudaContext borrow(MemorySegment handle) {
    MemorySegment context = Require.handle(handle, "CUcontext");
    List<Gpu> gpus = Cuda.devices();
    int device =
        Cuda.fetchInt(
            "cuCtxGetDevice", out -> withCurrent(context, () -> cuda_h.cuCtxGetDevice(out)));
    Gpu gpu = gpus.stream().filter(each -> each.handle() == device).findFirst().orElseThrow();
    return new CudaContext(context, gpu, () -> {});
  }

  /** Borrows the context that is current on this OS thread, if there is one. */
  public static Optional<CudaContext> current() {
    Cuda.initialize();
    long handle = Cuda.fetchLong("cuCtxGetCurrent", cuda_h::cuCtxGetCurrent);
    return handle == 0 ? Optional.empty() : Optional.of(borrow(MemorySegment.ofAddress(handle)));
  }

  /** Returns the {@code CUcontext}. */
  public MemorySegment handle() {
    if (!open) {
      throw new IllegalStateException(
          "This CudaContext is closed. Keep it open while anything in it is in use.");
    }
    return handle;
  }

  /** Returns the GPU of this context. */
  public Gpu gpu() {
    return gpu;
  }

  /** Tells whether this context is still open. */
  public boolean isOpen() {
    return open;
  }

  /** Tells whether two objects wrap the same {@code CUcontext}. */
  public boolean isSameAs(CudaContext other) {
    return handle.address() == other.handle.address();
  }

  /** Returns the first {@linkplain CudaException#isSticky sticky} error that a call has thrown. */
  public Optional<CudaException> failure() {
    return Optional.ofNullable(failure);
  }

  /** Waits for all work in the context, on every stream. */
  public void synchronize() {
    runBlocking("cuCtxSynchronize", cuda_h::cuCtxSynchronize);
  }

  /** Returns how many bytes of the GPU's memory no process has allocated. */
  public long freeMemory() {
    return fetchLong("cuMemGetInfo_v2", free -> cuda_h.cuMemGetInfo_v2(free, UNREAD));
  }

  /** Creates a non-blocking stream: one that does not synchronize with the NULL stream. */
  public CudaStream createStream() {
    return createStream(0);
  }

  /** Creates a non-blocking stream. A lower priority number runs first, and 0 is the default. */
  public CudaStream createStream(int priority) {
    int flags = cuda_h.CU_STREAM_NON_BLOCKING();
    long stream =
        fetchLong(
            "cuStreamCreateWithPriority",
            out -> cuda_h.cuStreamCreateWithPriority(out, flags, priority));
    return new CudaStream(this, stream, true);
  }

  /** Returns the highest priority that a stream can have, which is the lowest number. */
  public int highestStreamPriority() {
    return fetchInt(
        "cuCtxGetStreamPriorityRange", out -> cuda_h.cuCtxGetStreamPriorityRange(UNREAD, out));
  }

  /** Borrows a caller's {@code CUstream} of this context. NULL means the NULL stream. */
  public CudaStream borrowStream(MemorySegment stream) {
    return CudaStream.borrow(this, stream);
  }

  /** Borrows the context's NULL stream. */
  public CudaStream nullStream() {
    return borrowStream(MemorySegment.NULL);
  }

  /** Creates an event for ordering work. It records no timestamp, which makes it cheaper. */
  public CudaEvent createEvent() {
    return createEvent(false);
  }

  private CudaEvent createEvent(boolean timing) {
    int flags = timing ? cuda_h.CU_EVENT_DEFAULT() : cuda_h.CU_EVENT_DISABLE_TIMING();
    long event = fetchLong("cuEventCreate", out -> cuda_h.cuEventCreate(out, flags));
    return new CudaEvent(this, event, timing);
  }

  /** Creates an event that also records a timestamp, for {@link CudaEvent#elapsedSince}. */
  public CudaEvent createTimingEvent() {
    return createEvent(true);
  }

  /** Allocates uninitialized device memory. Unlike a pool, this may wait for the GPU. */
  public DeviceBuffer allocate(long bytes) {
    Require.atLeast(1, bytes, "The size in bytes");
    long address = fetchLongBlocking("cuMemAlloc_v2", out -> cuda_h.cuMemAlloc_v2(out, bytes));
    return new DeviceBuffer(this, address, bytes);
  }

  /** Allocates uninitialized pinned host memory, which every context can use. */
  public PinnedBuffer allocatePinned(long bytes) {
    Require.atLeast(1, bytes, "The size in bytes");
    int flags = cuda_h.CU_MEMHOSTALLOC_PORTABLE();
    long address =
        fetchLongBlocking("cuMemHostAlloc", out -> cuda_h.cuMemHostAlloc(out, bytes, flags));
    return new PinnedBuffer(this, address, bytes);
  }

  /** Creates a pool for stream-ordered allocation on this GPU. */
  public CudaMemoryPool createMemoryPool() {
    return CudaMemoryPool.create(this);
  }

  /** Loads a fatbin, a cubin or PTX text. */
  public CudaModule loadModule(byte[] image) {
    return new CudaModule(this, OsThread.blocking(() -> CudaModule.compile(this, image)));
  }

  /** Describes the allocation that contains an address, or is empty if CUDA knows of none. */
  public Optional<PointerInfo> pointerInfo(long address) {
    return PointerInfo.of(this, address);
  }

  /**
   * Runs raw calls on one OS thread with this context current, and returns their result. A virtual
   * thread is pinned to its carrier meanwhile, so the calls should not wait long.
   */
  public int call(IntSupplier calls) {
    return withCurrent(handle(), calls);
  }

  /**
   * Like {@link #call}, for calls that may wait long. If the caller is a virtual thread, the calls
   * run on a platform thread, and so cannot use the caller's confined arenas.
   */
  public int callBlocking(IntSupplier calls) {
    return OsThread.blocking(() -> call(calls));
  }

  @Override
  public void close() {
    if (closing.getAndSet(true)) {
      return;
    }
    resources.closeAllThen(
        () -> {
          open = false;
          ignoringKnownStickyError(() -> OsThread.runBlocking(release));
        });
  }

  @Override
  public String toString() {
    return "context 0x" + Long.toHexString(handle.address()) + " on " + gpu;
  }

  /** Makes a call with this context current, and throws if its status is a failure. */
  void run(String name, IntSupplier call) {
    check(call(call), name);
  }

  void runBlocking(String name, IntSupplier call) {
    check(callBlocking(call), name);
  }

  long fetchLong(String name, ToIntFunction<MemorySegment> call) {
    return OutParameters.ofLong(out -> run(name, () -> call.applyAsInt(out)));
  }

  int fetchInt(String name, ToIntFunction<MemorySegment> call) {
    return OutParameters.ofInt(out -> run(name, () -> call.applyAsInt(out)));
  }

  private long fetchLongBlocking(String name, ToIntFunction<MemorySegment> call) {
    return OsThread.blocking(() -> fetchLong(name, call));
  }

  /** Makes a query, and returns false for {@code CUDA_ERROR_NOT_READY} instead of throwing. */
  boolean isReady(String name, IntSupplier query) {
    int status = call(query);
    if (status == cuda_h.CUDA_ERROR_NOT_READY()) {
      return false;
    }
    check(status, name);
    return true;
  }

  /**
   * Waits for all work in the context, and then frees an object that this work may have used. The
   * driver's own free functions do not promise to wait.
   */
  void freeWhenIdle(String name, IntSupplier free) {
    OpenResources.runAll(List.of(this::synchronize, () -> runBlocking(name, free)));
  }

  /**
   * Runs a clean-up action. After a sticky error every call fails the same way, so that error is
   * ignored if it has been thrown before.
   */
  void ignoringKnownStickyError(Runnable action) {
    boolean known = failure != null;
    try {
      action.run();
    } catch (CudaException e) {
      if (!known || !e.isSticky()) {
        throw e;
      }
    }
  }

  /** Returns the exception for a failed call, and remembers it if it is sticky. */
  CudaException exceptionFor(int status, String name, String detail) {
    var exception = new CudaException(name, status, detail);
    if (failure == null && exception.isSticky()) {
      failure = exception;
    }
    return exception;
  }

  private void check(int status, String name) {
    if (status != cuda_h.CUDA_SUCCESS()) {
      throw exceptionFor(status, name, "");
    }
  }

  /**
   * Runs calls with a context current. It pushes the context even if that is current already,
   * because a call into CUDA's runtime may replace the top of the context stack.
   */
  private static int withCurrent(MemorySegment context, IntSupplier calls) {
    return OsThread.pinned(
        () -> {
          CudaException.check(cuda_h.cuCtxPushCurrent_v2(context), "cuCtxPushCurrent_v2");
          try {
            return calls.getAsInt();
          } finally {
            cuda_h.cuCtxPopCurrent_v2(UNREAD);
          }
        });
  }

  /** Creates a context, and pops it again, because the driver makes a new context current. */
  private static long createDetached(Gpu gpu) {
    long handle =
        Cuda.fetchLong(
            "cuCtxCreate_v4",
            out ->
                cuda_h.cuCtxCreate_v4(
                    out, MemorySegment.NULL, cuda_h.CU_CTX_SCHED_AUTO(), gpu.handle()));
    CudaException.check(cuda_h.cuCtxPopCurrent_v2(UNREAD), "cuCtxPopCurrent_v2");
    return handle;
  }
}
