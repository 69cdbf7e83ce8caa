package io.github.ulysses4j.memory.internal;

import io.github.ulysses4j.bindings.LibraryUnavailableException;
import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.cuda.CudaException;
import io.github.ulysses4j.bindings.cuda.CudaModule;
import io.github.ulysses4j.bindings.cuda.Gpu;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.Properties;
import java.util.Set;
import java.util.function.Function;

/** Loads the compiled kernels from their optional jar, or explains why a GPU cannot run them. */
public final class ShippedKernels {
  private static final String FOLDER = "META-INF/ulysses4j/kernels/";
  private static final int OLDEST_GPU = 80;

  /** The driver's codes for: no image for this GPU, no JIT compiler, and PTX that is too new. */
  private static final Set<Integer> NO_USABLE_IMAGE = Set.of(209, 221, 222);

  private ShippedKernels() {}

  /**
   * Reads {@code NAME.fatbin}, and passes it to the loader.
   *
   * @throws LibraryUnavailableException if the fatbin is missing, or the GPU or the driver is too
   *     old
   */
  public static CudaModule load(String name, Gpu gpu, Function<byte[], CudaModule> loader) {
    check(gpu);
    try {
      return loader.apply(read(name + ".fatbin"));
    } catch (CudaException e) {
      if (!NO_USABLE_IMAGE.contains(e.code())) {
        throw e;
      }
      throw new LibraryUnavailableException(
          "This driver cannot load the CUDA kernels on %s: %s Update it, or build with an older nvcc."
              .formatted(gpu.name(), e.getMessage()));
    }
  }

  /** Reads a file of properties that the build has left beside the kernels. */
  public static Properties properties(String file) {
    var properties = new Properties();
    try {
      properties.load(new ByteArrayInputStream(read(file)));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return properties;
  }

  /** Throws {@link LibraryUnavailableException} unless the kernels are there and suit the GPU. */
  private static void check(Gpu gpu) {
    Properties build = properties("build.properties");
    if (gpu.computeCapability() < OLDEST_GPU) {
      throw new LibraryUnavailableException(
          "%s is sm_%d, but the CUDA kernels need sm_%d (Ampere) or later. Use the CPU."
              .formatted(gpu.name(), gpu.computeCapability(), OLDEST_GPU));
    }
    if (Cuda.driverVersion() < Integer.parseInt(build.getProperty("driver.api.minimum", "0"))) {
      throw new LibraryUnavailableException(
          ("The CUDA kernels were compiled by nvcc %s and need driver %s or later, but this one is"
                  + " for CUDA %s. Update it, or build with an older nvcc.")
              .formatted(
                  build.getProperty("nvcc.version"),
                  build.getProperty("driver.minimum"),
                  Cuda.library().version()));
    }
  }

  private static byte[] read(String file) {
    try (InputStream in =
        ShippedKernels.class.getClassLoader().getResourceAsStream(FOLDER + file)) {
      if (in == null) {
        throw new LibraryUnavailableException(
            ("The CUDA kernels are missing: there is no %s on the class path. Add the jar"
                    + " ulysses4j-kernels, built where nvcc is on PATH. On the module path, also"
                    + " start Java with --add-modules io.github.ulysses4j.kernels.")
                .formatted(FOLDER + file));
      }
      return in.readAllBytes();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
