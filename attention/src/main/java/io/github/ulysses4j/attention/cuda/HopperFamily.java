package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.memory.DType;

/**
 * A family of FlashAttention-3 kernels, for sm_90a. Their shapes are in hopper/tile_shapes.def.
 *
 * @param tiling 0, or in bf16 one of the alternative tile shapes that the GPU check times
 */
record HopperFamily(DType dtype, int dim, int tiling) implements KernelFamily {
  static final int TILINGS = 3;

  @Override
  public String toString() {
    return "hopper_" + dtype + "_" + dim + (tiling == 0 ? "" : "_t" + tiling);
  }
}
