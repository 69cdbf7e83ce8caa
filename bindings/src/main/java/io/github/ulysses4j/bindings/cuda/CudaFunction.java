package io.github.ulysses4j.bindings.cuda;

import io.github.ulysses4j.bindings.cuda.raw.cuda_h;
import io.github.ulysses4j.bindings.internal.OutParameters;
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

  /** Returns its name in the module. */
  public String name() {
    return name;
  }

  /** Returns any {@code CU_FUNC_ATTRIBUTE_*}; {@link cuda_h} names the common ones. */
  public int attribute(int attribute) {
    return OutParameters.ofInt(
        out ->
            context.run(
                "cuFuncGetAttribute", () -> cuda_h.cuFuncGetAttribute(out, attribute, handle())));
  }

  /** Sets any {@code CU_FUNC_ATTRIBUTE_*} that can be set. */
  public void setAttribute(int attribute, int value) {
    context.run("cuFuncSetAttribute", () -> cuda_h.cuFuncSetAttribute(handle(), attribute, value));
  }

  /** Returns the registers that each thread uses. */
  public int registers() {
    return attribute(cuda_h.CU_FUNC_ATTRIBUTE_NUM_REGS());
  }

  /** Returns the bytes of shared memory that it declares. */
  public int staticSharedMemory() {
    return attribute(cuda_h.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES());
  }

  /** Returns the most threads that one of its blocks can have. */
  public int maxThreadsPerBlock() {
    return attribute(cuda_h.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK());
  }

  /** Sets the most dynamic shared memory that a launch may ask for. Past 48 KiB this is needed. */
  public void allowDynamicSharedMemory(int bytes) {
    int most = context.gpu().maxSharedMemoryPerBlock() - staticSharedMemory();
    if (bytes < 0 || bytes > most) {
      throw new IllegalArgumentException(
          name
              + " asks for "
              + bytes
              + " bytes of dynamic shared memory, but on sm_"
              + context.gpu().computeCapability()
              + " it can have from 0 to "
              + most
              + ".");
    }
    setAttribute(cuda_h.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES(), bytes);
  }

  /** Returns how many such blocks fit on one multiprocessor at a time. */
  public int blocksPerMultiprocessor(int threads, int dynamicSharedBytes) {
    Require.atLeast(1, threads, "The number of threads");
    Require.atLeast(0, dynamicSharedBytes, "The dynamic shared memory");
    return OutParameters.ofInt(
        out ->
            context.run(
                "cuOccupancyMaxActiveBlocksPerMultiprocessor",
                () ->
                    cuda_h.cuOccupancyMaxActiveBlocksPerMultiprocessor(
                        out, handle(), threads, dynamicSharedBytes)));
  }

  /**
   * Queues the kernel on a stream of its context. The arguments are copied before this returns.
   *
   * <p>Each is a boxed primitive, a {@link DeviceBuffer} for its address, or a {@link
   * MemorySegment} whose bytes are a struct passed by value. A pointer is a {@code long}. Their
   * number and sizes are checked against the kernel's on drivers for CUDA 12.4 and later.
   */
  public void launch(
      CudaStream stream, Dim3 grid, Dim3 block, int dynamicSharedBytes, Object... arguments) {
    stream.checkIn(context, "kernel");
    Require.atLeast(0, dynamicSharedBytes, "The dynamic shared memory");
    if (grid.y() > MAX_GRID_YZ || grid.z() > MAX_GRID_YZ) {
      throw new IllegalArgumentException(
          name
              + " has a grid of "
              + grid
              + ", but y and z stop at "
              + MAX_GRID_YZ
              + ". Put the long dimension in x.");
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
          "the launch was of "
              + name
              + " on a grid of "
              + grid
              + ", with blocks of "
              + block
              + " and "
              + dynamicSharedBytes
              + " bytes of dynamic shared memory";
      throw context.failed(status, "cuLaunchKernel", launch + limits(status));
    }
  }

  @Override
  public String toString() {
    return name;
  }

  /** Asks for the limits only after a refusal, so that launches do not pay for them. */
  private String limits(int status) {
    if (status != cuda_h.CUDA_ERROR_INVALID_VALUE()
        && status != cuda_h.CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES()) {
      return "";
    }
    return "; a block can have "
        + maxThreadsPerBlock()
        + " threads, "
        + MAX_BLOCK_Z
        + " in z, and "
        + attribute(cuda_h.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES())
        + " bytes, which allowDynamicSharedMemory raises";
  }
}
