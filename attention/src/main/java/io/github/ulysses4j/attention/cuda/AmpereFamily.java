package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.internal.HopperDims;
import io.github.ulysses4j.attention.mask.SequenceMask;
import io.github.ulysses4j.attention.shape.Checks;
import io.github.ulysses4j.memory.DType;

/**
 * A family of FlashAttention-2 kernels, for sm_80 and later. Their shapes are in
 * ampere/tile_shapes.def, and for head dims above 256 in wide/tile_shapes.def.
 *
 * @param general whether these are the slower kernels that take every option and unaligned rows.
 *     f32 and head dims above 256 have no others
 */
record AmpereFamily(DType dtype, boolean general, int dim) implements KernelFamily {
  static AmpereFamily of(
      DType dtype,
      int dim,
      int valueDim,
      AttentionOptions options,
      SequenceMask mask,
      boolean aligned) {
    if (HopperDims.areWide(dim, valueDim)) {
      return new AmpereFamily(dtype, true, Checks.MAX_DIM);
    }
    boolean plain =
        dtype != DType.F32
            && aligned
            && !TileLists.areNeeded(options, mask)
            && !AttentionParams.changesScores(options, dim);
    int widest = Math.max(dim, valueDim);
    return new AmpereFamily(dtype, !plain, widest <= 64 ? 64 : widest <= 128 ? 128 : 256);
  }

  @Override
  public int valueDim() {
    return dim;
  }

  @Override
  public String toString() {
    return (general ? "general_" : "plain_") + dtype + "_" + dim;
  }
}
