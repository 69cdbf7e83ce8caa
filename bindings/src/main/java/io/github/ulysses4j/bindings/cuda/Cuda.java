package io.github.ulysses4j.bindings.cuda;

import io.github.ulysses4j.bindings.LibraryUnavailableException;
import io.github.ulysses4j.bindings.LoadedLibrary;
import io.github.ulysses4j.bindings.cuda.raw.cuda_h;
import io.github.ulysses4j.bindings.internal.NvidiaLibrary;
import io.github.ulysses4j.bindings.internal.OutParameters;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.ToIntFunction;
import java.util.stream.IntStream;

/** The CUDA driver, which is loaded on first use and never closed. Any thread may use it. */
public final class Cuda {
  static final NvidiaLibrary DRIVER =
      new NvidiaLibrary(
          "CUDA driver",
          "cuda",
          List.of("libcuda.so.1"),
          List.of(12, 0),
          Set.of(
              "cuCtxCreate_v4",
              "cuEventElapsedTime_v2",
              "cuFuncGetParamInfo",
              "cuTensorMapEncodeTiled"),
          "It comes with NVIDIA's GPU driver, release 525 or later; a container needs --gpus.",
          library -> {
            int code = library.query("cuDriverGetVersion");
            return List.of(code / 1000, code % 1000 / 10);
          });

  private static volatile boolean initialized;

  private Cuda() {}

  /** Tells whether the driver loads, starts and finds a GPU. */
  public static boolean isAvailable() {
    return unavailableReason().isEmpty();
  }

  /** Returns why no GPU can be used, or nothing if one can. */
  public static Optional<String> unavailableReason() {
    return NvidiaLibrary.unavailableReason(Cuda::initialize);
  }

  /**
   * Loads the driver without initializing it, and returns its version and path.
   *
   * @throws LibraryUnavailableException if the driver is missing, a stub or too old
   */
  public static LoadedLibrary library() {
    return DRIVER.get();
  }

  /** Returns the newest CUDA that the driver supports, as 1000 * major + 10 * minor. */
  public static int driverVersion() {
    DRIVER.get();
    return fetchInt("cuDriverGetVersion", cuda_h::cuDriverGetVersion);
  }

  /**
   * Loads and initializes the driver. The checked classes do this automatically; call it yourself
   * before the first raw call.
   *
   * @throws LibraryUnavailableException if {@link #isAvailable} is false
   */
  public static void initialize() {
    if (initialized) {
      return;
    }
    LoadedLibrary library = DRIVER.get();
    String problem;
    try {
      CudaException.check(cuda_h.cuInit(0), "cuInit");
      if (count() > 0) {
        initialized = true;
        return;
      }
      problem = "it lists no device";
    } catch (CudaException e) {
      problem = String.valueOf(e.getMessage());
    }
    throw new LibraryUnavailableException(
        "%s loaded, but has no GPU to offer: %s. Check nvidia-smi and CUDA_VISIBLE_DEVICES."
            .formatted(library, problem));
  }

  /** Returns the number of GPUs, or throws as {@link #initialize} does. */
  public static int deviceCount() {
    initialize();
    return count();
  }

  /** Returns the GPU with this ordinal, from 0. */
  public static Gpu device(int ordinal) {
    int count = deviceCount();
    if (ordinal < 0 || ordinal >= count) {
      throw new IllegalArgumentException(
          "There is no GPU %s: the driver lists %s, numbered from 0. CUDA_VISIBLE_DEVICES may hide others."
              .formatted(ordinal, count));
    }
    return new Gpu(ordinal, fetchInt("cuDeviceGet", out -> cuda_h.cuDeviceGet(out, ordinal)));
  }

  /** Returns every GPU, in order. */
  public static List<Gpu> devices() {
    return IntStream.range(0, deviceCount()).mapToObj(Cuda::device).toList();
  }

  /** Makes a call that needs no context, checks its status, and returns its int out-parameter. */
  static int fetchInt(String name, ToIntFunction<MemorySegment> call) {
    return OutParameters.ofInt(out -> CudaException.check(call.applyAsInt(out), name));
  }

  /** Like {@link #fetchInt}, for a size or a handle. */
  static long fetchLong(String name, ToIntFunction<MemorySegment> call) {
    return OutParameters.ofLong(out -> CudaException.check(call.applyAsInt(out), name));
  }

  private static int count() {
    return fetchInt("cuDeviceGetCount", cuda_h::cuDeviceGetCount);
  }
}
