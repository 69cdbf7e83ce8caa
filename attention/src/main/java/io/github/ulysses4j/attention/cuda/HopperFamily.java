package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.internal.HopperDims;
import io.github.ulysses4j.memory.DType;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;

/**
 * A family of FlashAttention-3 kernels, for sm_90a. Their shapes are in hopper/tile_shapes.def.
 *
 * @param tiling 0, or one of the alternative tile shapes that the GPU check times
 */
record HopperFamily(DType dtype, Kind kind, HopperDims dims, int tiling) implements KernelFamily {
  static final int TILINGS = 3;

  private static final List<Integer> DIMS_WITH_TILINGS = List.of(64, 128, 256);
  private static final List<Integer> DIMS_WITH_UNMASKED = List.of(96, 128);

  /** Which calls a family takes. */
  enum Kind {
    /** Calls in which every query sees every key. They can use larger tiles. */
    UNMASKED,
    /** Calls with any mask. */
    PLAIN,
    /** Calls that also have a soft cap, ALiBi, a bias, dropout or an unusual scale. */
    GENERAL
  }

  /**
   * Returns the families that can run a call of this kind, from the most preferred. Only the last
   * is sure to have both passes.
   */
  static List<HopperFamily> candidates(DType dtype, Kind kind, HopperDims dims, int tiling) {
    if (kind == Kind.GENERAL) {
      return List.of(new HopperFamily(dtype, kind, dims, 0));
    }
    var families = new ArrayList<HopperFamily>();
    if (tiling > 0 && dtype == DType.BF16 && DIMS_WITH_TILINGS.contains(dims.dim())) {
      families.add(new HopperFamily(dtype, Kind.PLAIN, dims, tiling));
    }
    if (kind == Kind.UNMASKED && DIMS_WITH_UNMASKED.contains(dims.dim())) {
      families.add(new HopperFamily(dtype, kind, dims, 0));
    }
    families.add(new HopperFamily(dtype, Kind.PLAIN, dims, 0));
    return List.copyOf(families);
  }

  @Override
  public int dim() {
    return dims.dim();
  }

  @Override
  public int valueDim() {
    return dims.valueDim();
  }

  @Override
  public boolean general() {
    return kind == Kind.GENERAL;
  }

  @Override
  public String toString() {
    String prefix = kind == Kind.PLAIN ? "" : kind.name().toLowerCase(Locale.ROOT) + "_";
    return "hopper_" + prefix + dtype + "_" + dims + (tiling == 0 ? "" : "_t" + tiling);
  }
}
