package io.github.ulysses4j.gpucheck.workload;

import io.github.ulysses4j.attention.LocalAttention;
import java.util.function.Consumer;
import java.util.logging.Handler;
import java.util.logging.LogRecord;
import java.util.logging.Logger;

/** Which family of kernels a JVM is meant to run, so that the other never passes in its name. */
public final class KernelChoice {
  /** The library's system property that chooses the family. */
  public static final String PROPERTY = "ulysses4j.cuda.kernels";

  /** The value that keeps the Hopper kernels out. */
  public static final String AMPERE = "ampere";

  // In a field, since a logger that nobody holds loses its handlers.
  private static final Logger LIBRARY_LOG = Logger.getLogger(LocalAttention.class.getName());

  private KernelChoice() {}

  /** Tells whether this JVM is meant to run the Ampere kernels alone. */
  public static boolean isAmpere() {
    return AMPERE.equals(System.getProperty(PROPERTY));
  }

  /** Returns what {@link LocalAttention#name} calls one family. */
  public static String nameOf(boolean hopper) {
    return hopper ? "cuda-sm90" : "cuda-sm80";
  }

  /** Tells whether a log has the library's warning that a Hopper kernel failed its check. */
  public static boolean tellsOfFallback(String log) {
    return log.contains("Ampere kernels run instead");
  }

  /** Passes that warning on whenever this JVM logs it. */
  public static void onFallback(Consumer<String> action) {
    LIBRARY_LOG.addHandler(
        new Handler() {
          @Override
          public void publish(LogRecord record) {
            if (tellsOfFallback(record.getMessage())) {
              action.accept(record.getMessage());
            }
          }

          @Override
          public void flush() {}

          @Override
          public void close() {}
        });
  }
}
