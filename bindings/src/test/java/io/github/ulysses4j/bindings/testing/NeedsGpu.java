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
  /** The number of GPUs that the test needs. With too few real GPUs, the test is always skipped. */
  int devices() default 1;

  /** Whether the test needs the emulator. On a real GPU, the test is always skipped. */
  boolean emulator() default false;

  /**
   * Whether the test needs sm_90. On another real GPU, the test is always skipped. Maven emulates
   * sm_90 for the tests that have the tag {@code hopper}.
   */
  boolean hopper() default false;

  /** Whether it needs NCCL. */
  boolean nccl() default false;

  /** Whether it needs cuBLAS. */
  boolean cublas() default false;
}
