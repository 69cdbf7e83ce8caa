package io.github.ulysses4j.bindings.testing;

import java.lang.annotation.ElementType;
import java.lang.annotation.Inherited;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.junit.jupiter.api.extension.ExtendWith;

/**
 * Marks a test, or a class of them, that needs a GPU, real or emulated. Without one it is skipped
 * with the reason, or fails if the system property {@code ulysses4j.test.requireGpu} is true.
 *
 * <p>On the emulator, a test fails if it leaves a fault report that it has not {@linkplain
 * Emulator#takeReports taken}, or a context open.
 */
@Inherited
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.TYPE, ElementType.METHOD})
@ExtendWith(GpuExtension.class)
public @interface NeedsGpu {
  /** The number of GPUs. On real hardware, too few is always a skip. */
  int devices() default 1;

  /** Whether only the emulator will do. On real hardware, that is always a skip. */
  boolean emulator() default false;

  /**
   * Whether it needs sm_90. On other hardware that is always a skip. Maven emulates it for the
   * tests that have the tag {@code hopper}.
   */
  boolean hopper() default false;

  /** Whether it needs NCCL. */
  boolean nccl() default false;

  /** Whether it needs cuBLAS. */
  boolean cublas() default false;
}
