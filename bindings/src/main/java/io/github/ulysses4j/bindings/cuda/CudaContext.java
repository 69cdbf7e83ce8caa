package io.github.ulysses4j.bindings.cuda;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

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
 * A CUDA context, and the maker of everything that lives in one. Any number of threads may use it;
 * each call makes it current only while that call lasts.
 *
 * <p>Its maker closes it, once no other thread is using it. That closes whatever was made through
 * this object and is still open. A borrowed context itself lives on.
 */
public final class CudaContext implements AutoCloseable {
  /** Written by every pop and never read. */
  private static final MemorySegment POPPED = Arena.global().allocate(ADDRESS);

  private final MemorySegment handle;
  private final Gpu gpu;
  private final Runnable release;
  private final OpenResources resources = new OpenResources();
  private final AtomicBoolean closing = new AtomicBoolean();
  private volatile boolean open = true;
  private volatile @Nullable CudaException failure;

  private CudaContext(MemorySegment handle, Gpu gpu, Runnable release) {
    this.handle = handle;
    this.gpu = gpu;
    this.release = release;
  }

  /** Takes a share in the GPU's primary context, the one that CUDA's runtime libraries use. */
  public static CudaContext retainPrimary(Gpu gpu) {
    long handle =
        OutParameters.ofLong(
            out ->
                CudaException.check(
                    cuda_h.cuDevicePrimaryCtxRetain(out, gpu.handle()),
                    "cuDevicePrimaryCtxRetain"));
    return new CudaContext(
        MemorySegment.ofAddress(handle),
        gpu,
        () ->
            CudaException.check(
                cuda_h.cuDevicePrimaryCtxRelease_v2(gpu.handle()), "cuDevicePrimaryCtxRelease_v2"));
  }

  /** Creates a context apart from the primary one. It needs a driver for CUDA 12.5 or later. */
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
        OutParameters.ofInt(
            out ->
                CudaException.check(
                    within(context, () -> cuda_h.cuCtxGetDevice(out)), "cuCtxGetDevice"));
    Gpu gpu = gpus.stream().filter(each -> each.handle() == device).findFirst().orElseThrow();
    return new CudaContext(context, gpu, () -> {});
  }

  /** Borrows the context that is current on this OS thread, if there is one. */
  public static Optional<CudaContext> current() {
    Cuda.initialize();
    long handle =
        OutParameters.ofLong(
            out -> CudaException.check(cuda_h.cuCtxGetCurrent(out), "cuCtxGetCurrent"));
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

  /** Returns the GPU that it is on. */
  public Gpu gpu() {
    return gpu;
  }

  /** Tells whether it can still be used. */
  public boolean isOpen() {
    return open;
  }

  /** Tells whether two objects stand for the same {@code CUcontext}. */
  public boolean isSameAs(CudaContext other) {
    return handle.address() == other.handle.address();
  }

  /** Returns the first {@linkplain CudaException#isSticky sticky} error that a call has met. */
  public Optional<CudaException> failure() {
    return Optional.ofNullable(failure);
  }

  /** Waits for all work in the context, on every stream. */
  public void synchronize() {
    runBlocking("cuCtxSynchronize", cuda_h::cuCtxSynchronize);
  }

  /** Returns the bytes of the GPU's memory that no process has taken. */
  public long freeMemory() {
    try (var arena = Arena.ofConfined()) {
      MemorySegment free = arena.allocate(JAVA_LONG);
      MemorySegment total = arena.allocate(JAVA_LONG);
      run("cuMemGetInfo_v2", () -> cuda_h.cuMemGetInfo_v2(free, total));
      return free.get(JAVA_LONG, 0);
    }
  }

  /** Creates a stream that is not ordered against the NULL stream. */
  public CudaStream createStream() {
    return CudaStream.create(this);
  }

  /** Creates such a stream with a priority. Lower numbers run first, and 0 is the default. */
  public CudaStream createStream(int priority) {
    return CudaStream.create(this, priority);
  }

  /** Returns the most urgent priority that a stream can have. */
  public int highestStreamPriority() {
    try (var arena = Arena.ofConfined()) {
      MemorySegment least = arena.allocate(JAVA_INT);
      MemorySegment greatest = arena.allocate(JAVA_INT);
      run("cuCtxGetStreamPriorityRange", () -> cuda_h.cuCtxGetStreamPriorityRange(least, greatest));
      return greatest.get(JAVA_INT, 0);
    }
  }

  /** Borrows a caller's {@code CUstream} of this context. NULL means the NULL stream. */
  public CudaStream borrowStream(MemorySegment stream) {
    return CudaStream.borrow(this, stream);
  }

  /** Borrows the context's NULL stream. */
  public CudaStream nullStream() {
    return borrowStream(MemorySegment.NULL);
  }

  /** Creates an event that orders work. It keeps no time, which makes it cheaper. */
  public CudaEvent createEvent() {
    return CudaEvent.create(this, false);
  }

  /** Creates an event that also keeps the time. */
  public CudaEvent createTimingEvent() {
    return CudaEvent.create(this, true);
  }

  /** Allocates device memory, uncleared. It may wait for the GPU; a pool does not. */
  public DeviceBuffer allocate(long bytes) {
    return DeviceBuffer.allocate(this, bytes);
  }

  /** Allocates pinned host memory, uncleared, that every context can use. */
  public PinnedBuffer allocatePinned(long bytes) {
    return PinnedBuffer.allocate(this, bytes);
  }

  /** Pins a caller's native memory. Close the result before that memory's arena. */
  public PinnedBuffer register(MemorySegment memory) {
    return PinnedBuffer.register(this, memory);
  }

  /** Creates a pool for stream-ordered allocation on this GPU. */
  public CudaMemoryPool createMemoryPool() {
    return CudaMemoryPool.create(this);
  }

  /** Loads a fatbin, a cubin or PTX text. */
  public CudaModule loadModule(byte[] image) {
    return CudaModule.load(this, image);
  }

  /** Says what an address points into, or nothing if it is no memory that CUDA knows. */
  public Optional<PointerInfo> pointerInfo(long address) {
    return PointerInfo.of(this, address);
  }

  /**
   * Runs raw calls with this context current, on one OS thread, and returns their result. A virtual
   * thread keeps its carrier meanwhile, so they should not wait long.
   */
  public int call(IntSupplier calls) {
    return within(handle(), calls);
  }

  /**
   * As {@link #call}, for calls that may wait long. For a virtual thread they run on a platform
   * thread, where the caller's confined arenas cannot be used.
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
          releasing(() -> OsThread.runBlocking(release));
        });
  }

  @Override
  public String toString() {
    return "context 0x" + Long.toHexString(handle.address()) + " on " + gpu;
  }

  OpenResources resources() {
    return resources;
  }

  void run(String name, IntSupplier call) {
    check(call(call), name);
  }

  void runBlocking(String name, IntSupplier call) {
    check(callBlocking(call), name);
  }

  /** Runs a call that returns a handle or an address through its first parameter. */
  long fetch(String name, ToIntFunction<MemorySegment> call) {
    return OutParameters.ofLong(out -> run(name, () -> call.applyAsInt(out)));
  }

  long fetchBlocking(String name, ToIntFunction<MemorySegment> call) {
    return OsThread.blocking(() -> fetch(name, call));
  }

  /** Runs a query, for which "not ready" is an answer and no failure. */
  boolean isReady(String name, IntSupplier query) {
    int status = call(query);
    if (status == cuda_h.CUDA_ERROR_NOT_READY()) {
      return false;
    }
    check(status, name);
    return true;
  }

  /** Frees what queued work may still use. The driver does not promise to wait by itself. */
  void freeWhenIdle(String name, IntSupplier free) {
    OpenResources.runAll(List.of(this::synchronize, () -> runBlocking(name, free)));
  }

  /** Runs a release, which in a ruined context can only repeat what the caller already knows. */
  void releasing(Runnable action) {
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
  CudaException failed(int status, String name, String detail) {
    var exception = new CudaException(name, status, detail);
    if (failure == null && exception.isSticky()) {
      failure = exception;
    }
    return exception;
  }

  private void check(int status, String name) {
    if (status != cuda_h.CUDA_SUCCESS()) {
      throw failed(status, name, "");
    }
  }

  /** Pushes even if the context is current, since CUDA's runtime may replace the stack's top. */
  private static int within(MemorySegment context, IntSupplier calls) {
    return OsThread.pinned(
        () -> {
          CudaException.check(cuda_h.cuCtxPushCurrent_v2(context), "cuCtxPushCurrent_v2");
          try {
            return calls.getAsInt();
          } finally {
            cuda_h.cuCtxPopCurrent_v2(POPPED);
          }
        });
  }

  /** The driver makes a new context current, which this undoes. */
  private static long createDetached(Gpu gpu) {
    long handle =
        OutParameters.ofLong(
            out ->
                CudaException.check(
                    cuda_h.cuCtxCreate_v4(
                        out, MemorySegment.NULL, cuda_h.CU_CTX_SCHED_AUTO(), gpu.handle()),
                    "cuCtxCreate_v4"));
    CudaException.check(cuda_h.cuCtxPopCurrent_v2(POPPED), "cuCtxPopCurrent_v2");
    return handle;
  }
}
