package io.github.ulysses4j.attention.internal;

import java.util.List;

/** The head dims of a family of Hopper kernels: that of Q and K, and that of V. */
public record HopperDims(int dim, int valueDim) {
  /** All that are compiled, from the smallest. */
  public static final List<HopperDims> ALL =
      List.of(
          new HopperDims(64, 64),
          new HopperDims(96, 96),
          new HopperDims(128, 128),
          new HopperDims(192, 128),
          new HopperDims(192, 192),
          new HopperDims(256, 256));

  /**
   * Returns whether either dim is larger than all of these. Such a call runs on the wide kernels,
   * on any GPU.
   */
  public static boolean areWide(long dim, long valueDim) {
    return dim > ALL.getLast().dim || valueDim > ALL.getLast().valueDim;
  }

  /** Returns the smallest dims that hold these, which must not be {@linkplain #areWide wide}. */
  public static HopperDims of(long dim, long valueDim) {
    return ALL.stream()
        .filter(each -> each.dim >= dim && each.valueDim >= valueDim)
        .findFirst()
        .orElseThrow();
  }

  @Override
  public String toString() {
    return dim == valueDim ? Integer.toString(dim) : dim + "_" + valueDim;
  }
}
