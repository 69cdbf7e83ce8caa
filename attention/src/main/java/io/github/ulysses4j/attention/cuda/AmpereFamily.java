package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.memory.DType;

/**
 * A family of FlashAttention-2 kernels, for sm_80 and later, or the f32 kernels. The former's
 * shapes are in ampere/tile_shapes.def.
 *
 * @param general whether these are the slower kernels that take every option and unaligned rows
 */
record AmpereFamily(DType dtype, boolean general, int dim) implements KernelFamily {
  private static final AmpereFamily F32 = new AmpereFamily(DType.F32, true, 256);

  static AmpereFamily of(
      DType dtype, int dim, int valueDim, AttentionOptions options, boolean aligned) {
    if (dtype == DType.F32) {
      return F32;
    }
    boolean plain =
        aligned && options.blockMask().isEmpty() && !AttentionParams.changesScores(options, dim);
    int widest = Math.max(dim, valueDim);
    return new AmpereFamily(dtype, !plain, widest <= 64 ? 64 : widest <= 128 ? 128 : 256);
  }

  @Override
  public int valueDim() {
    return dim;
  }

  @Override
  public String toString() {
    return dtype == DType.F32 ? "f32" : (general ? "general_" : "plain_") + dtype + "_" + dim;
  }
}
