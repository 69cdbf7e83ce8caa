package io.github.ulysses4j.bindings.cuda;

import io.github.ulysses4j.bindings.internal.Require;

/**
 * The extents of a grid in blocks, or of a block in threads. Each is at least 1. Immutable; any
 * thread may use it.
 */
public record Dim3(int x, int y, int z) {
  /** Refuses an extent below 1. */
  public Dim3 {
    Require.atLeast(1, x, "The extent x");
    Require.atLeast(1, y, "The extent y");
    Require.atLeast(1, z, "The extent z");
  }

  /** Returns extents in one dimension. */
  public static Dim3 of(int x) {
    return new Dim3(x, 1, 1);
  }

  /** Returns extents in two dimensions. */
  public static Dim3 of(int x, int y) {
    return new Dim3(x, y, 1);
  }

  @Override
  public String toString() {
    return x + " x " + y + " x " + z;
  }
}
