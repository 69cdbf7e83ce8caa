package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.memory.DType;
import java.util.List;

/** The FlashAttention-2 kernels, for sm_80 and later. It repeats their headers' tile shapes. */
record AmpereFamily(DType dtype, boolean general, int dim) implements KernelFamily {
  private static final AmpereFamily F32 = new AmpereFamily(DType.F32, true, 256);

  static AmpereFamily of(
      DType dtype, int dim, int valueDim, AttentionOptions options, boolean aligned) {
    if (dtype == DType.F32) {
      return F32;
    }
    boolean plain = beyondPlain(dim, options, aligned).isEmpty();
    int widest = Math.max(dim, valueDim);
    return new AmpereFamily(dtype, !plain, widest <= 64 ? 64 : widest <= 128 ? 128 : 256);
  }

  /** Returns what in a 16-bit call needs the general variant, or nothing. */
  static String beyondPlain(int dim, AttentionOptions options, boolean aligned) {
    // The plain variant scales after it has masked and found the maximum.
    float scale = options.scale(dim);
    if (!(scale > 1e-30f && scale < 1e30f)) {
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
  public List<Pass> passes() {
    return List.of(Pass.values());
  }

  @Override
  public Block block(Pass pass) {
    if (dtype == DType.F32) {
      return new Block(4, 128, 0);
    }
    int rowBytes = 2 * dim;
    return switch (pass) {
      case FORWARD -> {
        int queries = general || dim > 128 ? 64 : 128;
        int keys = !general && dim == 128 ? 48 : 64;
        yield new Block(queries, 128, (queries + 2 * keys) * rowBytes);
      }
      case BACKWARD -> {
        int keys = dim > 128 ? 64 : 128;
        int queries = 4096 / dim;
        int stage = 2 * queries * (rowBytes + Float.BYTES);
        yield new Block(keys, 256, keys * (rowBytes + 2 * queries) + 2 * stage);
      }
      case BACKWARD_QUERIES -> new Block(64, 128, 2 * (64 + (dim > 128 ? 32 : 64)) * rowBytes);
    };
  }

  @Override
  public String toString() {
    return dtype == DType.F32 ? "f32" : (general ? "general_" : "plain_") + dtype + "_" + dim;
  }
}
