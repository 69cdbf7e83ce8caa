package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.cuda.LoadedKernels.Kernel;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import java.util.Locale;
import java.util.Objects;

/**
 * The attention kernels for one element type and head dim, one for each pass, which are compiled
 * into one fatbin. {@code toString} gives the family's name, such as {@code hopper_bf16_128}.
 */
sealed interface KernelFamily permits AmpereFamily, HopperFamily, HopperWideFamily {
  enum Pass {
    FORWARD,
    /** Computes dK and dV, and also dQ unless {@link #BACKWARD_QUERIES} follows. */
    BACKWARD,
    /** Computes dQ without atomics. */
    BACKWARD_QUERIES,
    /** Turns the sums of Hopper's backward kernel into dQ. */
    WRITE_DQ
  }

  DType dtype();

  /** Returns the head dim to which Q and K are padded. */
  int dim();

  /** Returns the head dim to which V is padded. */
  int valueDim();

  /** Returns whether the kernels take a soft cap, ALiBi, a bias and dropout. */
  boolean general();

  /** Returns whether the kernels run on sm_90 alone, so that Ampere's can stand in for them. */
  default boolean needsHopper() {
    return !(this instanceof AmpereFamily);
  }

  default boolean has(Pass pass) {
    return LaunchShape.allIn(fatbin()).containsKey(kernelName(pass));
  }

  default LaunchShape shape(Pass pass) {
    return Objects.requireNonNull(LaunchShape.allIn(fatbin()).get(kernelName(pass)));
  }

  default Kernel load(CudaDevice device, Pass pass) {
    return LoadedKernels.get(device, fatbin(), kernelName(pass));
  }

  default String fatbin() {
    return "attention_" + this;
  }

  default String kernelName(Pass pass) {
    return pass.name().toLowerCase(Locale.ROOT) + "_" + this;
  }
}
