package io.github.ulysses4j.memory.internal;

import java.util.Locale;

/** Byte counts as people read them. */
public final class ByteSizes {
  private ByteSizes() {}

  /** Returns text such as {@code 512 B} or {@code 1.50 GiB}. */
  public static String format(long bytes) {
    if (bytes < 1024) {
      return bytes + " B";
    }
    int unit = (63 - Long.numberOfLeadingZeros(bytes)) / 10;
    double scaled = bytes / (double) (1L << (10 * unit));
    return String.format(Locale.ROOT, "%.2f %ciB", scaled, "KMGTPE".charAt(unit - 1));
  }
}
