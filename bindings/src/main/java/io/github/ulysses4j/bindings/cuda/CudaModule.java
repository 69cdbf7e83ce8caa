package io.github.ulysses4j.bindings.cuda;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.github.ulysses4j.bindings.cuda.raw.cuda_h;
import io.github.ulysses4j.bindings.internal.OsThread;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Compiled kernels, loaded into a context. Any number of threads may use a module, and its creator
 * closes it. Closing first waits for all work in the context, and makes the module's functions
 * unusable.
 */
public final class CudaModule extends CudaResource {
  private static final int LOG_BYTES = 16 << 10;

  private final MemorySegment handle;
  private final Map<String, CudaFunction> functions = new ConcurrentHashMap<>();

  CudaModule(CudaContext context, MemorySegment handle) {
    super(context, true);
    this.handle = handle;
  }

  /** Returns the {@code CUmodule}. */
  public MemorySegment handle() {
    checkOpen();
    return handle;
  }

  /**
   * Returns a kernel by name. The first request for a kernel loads it, which may wait for the GPU,
   * so request every kernel before a collective is in flight.
   */
  public CudaFunction function(String name) {
    checkOpen();
    CudaFunction function = functions.get(name);
    if (function == null) {
      CudaFunction loaded = OsThread.blocking(() -> new CudaFunction(this, name, find(name)));
      function = Objects.requireNonNullElse(functions.putIfAbsent(name, loaded), loaded);
    }
    return function;
  }

  @Override
  protected void release() {
    context.freeWhenIdle("cuModuleUnload", () -> cuda_h.cuModuleUnload(handle));
  }

  private MemorySegment find(String name) {
    try (var arena = Arena.ofConfined()) {
      MemorySegment out = arena.allocate(ADDRESS);
      int status =
          context.call(() -> cuda_h.cuModuleGetFunction(out, handle(), arena.allocateFrom(name)));
      if (status != cuda_h.CUDA_SUCCESS()) {
        String advice =
            status == cuda_h.CUDA_ERROR_NOT_FOUND()
                ? ", and C++ mangles names that are not extern \"C\""
                : "";
        throw context.exceptionFor(status, "cuModuleGetFunction", "the kernel is " + name + advice);
      }
      return out.get(ADDRESS, 0);
    }
  }

  static MemorySegment compile(CudaContext context, byte[] image) {
    try (var arena = Arena.ofConfined()) {
      MemorySegment data = ModuleImage.copy(image, arena);
      MemorySegment log = arena.allocate(LOG_BYTES + 1);
      MemorySegment options =
          arena.allocateFrom(
              JAVA_INT,
              cuda_h.CU_JIT_ERROR_LOG_BUFFER(),
              cuda_h.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES());
      MemorySegment values = arena.allocateFrom(JAVA_LONG, log.address(), LOG_BYTES);
      MemorySegment out = arena.allocate(ADDRESS);
      int status = context.call(() -> cuda_h.cuModuleLoadDataEx(out, data, 2, options, values));
      if (status != cuda_h.CUDA_SUCCESS()) {
        String detail = advice(status, context.gpu()) + "\n" + log.getString(0);
        throw context.exceptionFor(status, "cuModuleLoadDataEx", detail.strip());
      }
      return out.get(ADDRESS, 0);
    }
  }

  private static String advice(int status, Gpu gpu) {
    if (status == cuda_h.CUDA_ERROR_NO_BINARY_FOR_GPU()) {
      return "compile for sm_" + gpu.computeCapability() + ", or embed PTX for it or an older chip";
    }
    if (status == cuda_h.CUDA_ERROR_UNSUPPORTED_PTX_VERSION()) {
      return "the driver supports CUDA "
          + Cuda.library().version()
          + ", so update it or compile with a toolkit no newer than that";
    }
    return "";
  }
}
