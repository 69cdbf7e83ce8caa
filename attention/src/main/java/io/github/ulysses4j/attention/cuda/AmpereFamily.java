package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.memory.DType;

/**
 * A family of FlashAttention-2 kernels, for sm_80 and later. Their shapes are in
 * ampere/tile_shapes.def.
 *
 * @param general whether these are the slower kernels that take every option and unaligned rows.
 *     f32 has no others
 */
record AmpereFamily(DType dtype, boolean general, int dim) implements KernelFamily {
  static AmpereFamily of(
      DType dtype, int dim, int valueDim, AttentionOptions options, boolean aligned) {
    boolean plain = dtype != DType.F32 && whyGeneral(dim, options, aligned).isEmpty();
    int widest = Math.max(dim, valueDim);
    return new AmpereFamily(dtype, !plain, widest <= 64 ? 64 : widest <= 128 ? 128 : 256);
  }

  /** Returns the feature of a 16-bit call that needs the general kernels, or "" if none does. */
  static String whyGeneral(int dim, AttentionOptions options, boolean aligned) {
    float scale = options.scale(dim);
    if (!AttentionParams.canDefer(scale)) {
      return "the scale " + scale + ", which is not between 1e-30 and 1e30";
    }
    if (options.softcap() != 0) {
      return "a soft cap";
    }
    if (options.dropout() != 0) {
      return "dropout";
    }
    if (options.hasAlibi()) {
      return "ALiBi";
    }
    if (options.blockMask().isPresent()) {
      return "a block mask";
    }
    return aligned
        ? ""
        : "head dims, strides or addresses that are no multiple of 16 bytes (8 elements)";
  }

  @Override
  public String toString() {
    return (general ? "general_" : "plain_") + dtype + "_" + dim;
  }
}
