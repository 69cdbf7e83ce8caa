package io.github.ulysses4j.bindings.cuda;

import io.github.ulysses4j.bindings.LibraryUnavailableException;
import io.github.ulysses4j.bindings.LoadedLibrary;
import io.github.ulysses4j.bindings.cuda.raw.cuda_h;
import io.github.ulysses4j.bindings.internal.LazyLibrary;
import io.github.ulysses4j.bindings.internal.LibrarySpec;
import io.github.ulysses4j.bindings.internal.OutParameters;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.IntStream;

/**
 * The CUDA driver, which is loaded on first use and never closed. Any thread may call these
 * methods.
 */
public final class Cuda {
  static final LazyLibrary DRIVER =
      new LazyLibrary(
          new LibrarySpec(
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
              }));

  private static volatile boolean initialized;

  private Cuda() {}

  /** Tells whether the driver loads, starts and finds a GPU. */
  public static boolean isAvailable() {
    return unavailableReason().isEmpty();
  }

  /** Returns why no GPU can be used, or nothing if one can. */
  public static Optional<String> unavailableReason() {
    return LazyLibrary.reasonAgainst(Cuda::initialize);
  }

  /**
   * Loads the driver without starting it, and says what was loaded.
   *
   * @throws LibraryUnavailableException if it is missing, a stub or too old
   */
  public static LoadedLibrary library() {
    return DRIVER.get();
  }

  /** Returns the newest CUDA that the driver supports, as 1000 * major + 10 * minor. */
  public static int driverVersion() {
    DRIVER.get();
    return OutParameters.ofInt(
        out -> CudaException.check(cuda_h.cuDriverGetVersion(out), "cuDriverGetVersion"));
  }

  /**
   * Loads and starts the driver. The checked layer does so by itself; call this before the first
   * raw call.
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
          "There is no GPU "
              + ordinal
              + ": the driver lists "
              + count
              + ", numbered from 0. CUDA_VISIBLE_DEVICES may hide others.");
    }
    return new Gpu(
        ordinal,
        OutParameters.ofInt(
            out -> CudaException.check(cuda_h.cuDeviceGet(out, ordinal), "cuDeviceGet")));
  }

  /** Returns every GPU, in order. */
  public static List<Gpu> devices() {
    return IntStream.range(0, deviceCount()).mapToObj(Cuda::device).toList();
  }

  private static int count() {
    return OutParameters.ofInt(
        out -> CudaException.check(cuda_h.cuDeviceGetCount(out), "cuDeviceGetCount"));
  }
}
