package io.github.ulysses4j.jmh.support;

/** Reads the sizes in benchmark parameters. */
public final class SizeParam {
  private SizeParam() {}

  /** Returns a count such as {@code 4001}, {@code 4K} or {@code 64M}; suffixes are 1024-based. */
  public static long parse(String size) {
    if (!size.matches("[1-9][0-9]{0,8}[KMG]?")) {
      throw new IllegalArgumentException(
          "'%s' is not a size. Pass a positive count, such as 4001, 4K or 64M.".formatted(size));
    }
    int power = "KMG".indexOf(size.charAt(size.length() - 1)) + 1;
    return Long.parseLong(power == 0 ? size : size.substring(0, size.length() - 1)) << (10 * power);
  }
}
