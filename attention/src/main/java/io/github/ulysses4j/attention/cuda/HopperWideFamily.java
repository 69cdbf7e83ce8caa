package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.shape.Checks;
import io.github.ulysses4j.memory.DType;

/**
 * The forward kernel for head dims above 256 on sm_90a, in wide/tile_shapes.def. It multiplies with
 * wgmma, but is launched as an Ampere kernel is.
 */
record HopperWideFamily(DType dtype) implements KernelFamily {
  /** Two warpgroups have the registers for 256 columns of the output each. */
  static final int VALUE_DIM = 512;

  @Override
  public int dim() {
    return Checks.MAX_DIM;
  }

  @Override
  public int valueDim() {
    return VALUE_DIM;
  }

  @Override
  public boolean general() {
    return true;
  }

  @Override
  public String toString() {
    return "hopper_wide_" + dtype;
  }
}
