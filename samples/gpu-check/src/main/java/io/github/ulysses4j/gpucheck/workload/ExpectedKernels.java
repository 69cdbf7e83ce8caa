package io.github.ulysses4j.gpucheck.workload;

import io.github.ulysses4j.attention.LocalAttention;
import java.util.function.Consumer;
import java.util.logging.LogRecord;
import java.util.logging.Logger;
import java.util.logging.StreamHandler;

/** The kernel family that a JVM should run. The check must notice if the other family ran. */
public final class ExpectedKernels {
  /** The library's system property that chooses the family. */
  public static final String PROPERTY = "ulysses4j.cuda.kernels";

  /** The value of {@link #PROPERTY} that disables the Hopper kernels. */
  public static final String AMPERE = "ampere";

  /** The library's system property that chooses the tile shapes of the Hopper kernels. */
  public static final String TILING = "ulysses4j.cuda.tiling";

  /** Part of the warning that the library logs when a Hopper kernel fails its self-test. */
  public static final String FALLBACK_WARNING = "Slower kernels run instead";

  // In a field, since an unreferenced logger is garbage collected with its handlers.
  private static final Logger LIBRARY_LOG = Logger.getLogger(LocalAttention.class.getName());

  private ExpectedKernels() {}

  /** Tells whether this JVM is meant to run the Ampere kernels alone. */
  public static boolean isAmpere() {
    return AMPERE.equals(System.getProperty(PROPERTY));
  }

  /** Returns what {@link LocalAttention#name} calls one family. */
  public static String nameOf(boolean hopper) {
    return hopper ? "cuda-sm90" : "cuda-sm80";
  }

  /**
   * Calls an action with {@linkplain #FALLBACK_WARNING the fallback warning} whenever this JVM logs
   * it.
   */
  public static void onFallback(Consumer<String> action) {
    LIBRARY_LOG.addHandler(
        new StreamHandler() {
          @Override
          public void publish(LogRecord record) {
            if (record.getMessage().contains(FALLBACK_WARNING)) {
              action.accept(record.getMessage());
            }
          }
        });
  }
}
