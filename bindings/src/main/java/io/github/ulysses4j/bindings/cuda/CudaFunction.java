package io.github.ulysses4j.bindings.cuda;

import io.github.ulysses4j.bindings.cuda.raw.cuda_h;
import io.github.ulysses4j.bindings.internal.Require;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/** A kernel. Its module owns it, and any number of threads may launch it. */
public final class CudaFunction {
  private static final int MAX_GRID_YZ = 65_535;
  private static final int MAX_BLOCK_Z = 64;

  private final CudaModule module;
  private final CudaContext context;
  private final String name;
  private final MemorySegment handle;
  private final KernelParameters parameters;

  CudaFunction(CudaModule module, String name, MemorySegment handle) {
    this.module = module;
    this.context = module.context();
    this.name = name;
    this.handle = handle;
    this.parameters = new KernelParameters(context, handle, name);
  }

  /** Returns the {@code CUfunction}. */
  public MemorySegment handle() {
    var _ = module.handle(); // throws once the module is closed
    return handle;
  }

  /** Returns the kernel's name in the module. */
  public String name() {
    return name;
  }

  /** Returns any {@code CU_FUNC_ATTRIBUTE_*}; {@link cuda_h} names the common ones. */
  public int attribute(int attribute) {
    return context.fetchInt(
        "cuFuncGetAttribute", out -> cuda_h.cuFuncGetAttribute(out, attribute, handle()));
  }

  /** Sets any {@code CU_FUNC_ATTRIBUTE_*} that can be set. */
  public void setAttribute(int attribute, int value) {
    context.run("cuFuncSetAttribute", () -> cuda_h.cuFuncSetAttribute(handle(), attribute, value));
  }

  /** Returns the bytes of shared memory that the kernel declares statically. */
  public int staticSharedMemory() {
    return attribute(cuda_h.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES());
  }

  /** Returns the most threads that a block of this kernel can have. */
  public int maxThreadsPerBlock() {
    return attribute(cuda_h.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK());
  }

  /** Sets the most dynamic shared memory that a launch may ask for. Call this to exceed 48 KiB. */
  public void allowDynamicSharedMemory(int bytes) {
    int most = context.gpu().maxSharedMemoryPerBlock() - staticSharedMemory();
    if (bytes < 0 || bytes > most) {
      throw new IllegalArgumentException(
          "%s asks for %s bytes of dynamic shared memory, but on sm_%s it can have from 0 to %s."
              .formatted(name, bytes, context.gpu().computeCapability(), most));
    }
    setAttribute(cuda_h.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES(), bytes);
  }

  /**
   * Queues the kernel on a stream of its context. The arguments are copied before this returns.
   *
   * <p>Each argument is a boxed primitive, a {@link DeviceBuffer}, which passes its address, or a
   * {@link MemorySegment}, whose bytes are passed by value as a struct. Pass a pointer as a {@code
   * long}. On drivers for CUDA 12.4 and later, the number and sizes of the arguments are checked
   * against the kernel's parameters.
   */
  public void launch(
      CudaStream stream, Dim3 grid, Dim3 block, int dynamicSharedBytes, Object... arguments) {
    stream.requireContext(context, "kernel");
    Require.atLeast(0, dynamicSharedBytes, "The dynamic shared memory");
    if (grid.y() > MAX_GRID_YZ || grid.z() > MAX_GRID_YZ) {
      throw new IllegalArgumentException(
          "%s has a grid of %s, but y and z stop at %s. Put the long dimension in x."
              .formatted(name, grid, MAX_GRID_YZ));
    }
    int status;
    try (var arena = Arena.ofConfined()) {
      MemorySegment packed = parameters.pack(arguments, arena);
      status =
          context.call(
              () ->
                  cuda_h.cuLaunchKernel(
                      handle(),
                      grid.x(),
                      grid.y(),
                      grid.z(),
                      block.x(),
                      block.y(),
                      block.z(),
                      dynamicSharedBytes,
                      stream.handle(),
                      packed,
                      MemorySegment.NULL));
    }
    if (status != cuda_h.CUDA_SUCCESS()) {
      String launch =
          "the launch was of %s on a grid of %s, with blocks of %s and %s bytes of dynamic shared memory"
              .formatted(name, grid, block, dynamicSharedBytes);
      throw context.exceptionFor(status, "cuLaunchKernel", launch + limitsAdvice(status));
    }
  }

  @Override
  public String toString() {
    return name;
  }

  /**
   * Describes the kernel's limits if a launch may have exceeded them. They are queried only after a
   * failure, so that a successful launch does not pay for the queries.
   */
  private String limitsAdvice(int status) {
    if (status != cuda_h.CUDA_ERROR_INVALID_VALUE()
        && status != cuda_h.CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES()) {
      return "";
    }
    int dynamicBytes = attribute(cuda_h.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES());
    return "; a block can have %s threads, %s in z, and %s bytes, which allowDynamicSharedMemory raises"
        .formatted(maxThreadsPerBlock(), MAX_BLOCK_Z, dynamicBytes);
  }
}
