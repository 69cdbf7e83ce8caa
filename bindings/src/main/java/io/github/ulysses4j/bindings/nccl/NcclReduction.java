package io.github.ulysses4j.bindings.nccl;

import io.github.ulysses4j.bindings.nccl.raw.nccl_h;

/** How a reduction combines the ranks' elements. */
public enum NcclReduction {
  /** Their sum. */
  SUM,
  /** Their product. */
  PRODUCT,
  /** The greatest. */
  MAX,
  /** The least. */
  MIN,
  /** Their mean. */
  AVERAGE;

  /** Looks up the {@code ncclRedOp_t} late, so that loading this enum needs no native access. */
  int code() {
    return switch (this) {
      case SUM -> nccl_h.ncclSum();
      case PRODUCT -> nccl_h.ncclProd();
      case MAX -> nccl_h.ncclMax();
      case MIN -> nccl_h.ncclMin();
      case AVERAGE -> nccl_h.ncclAvg();
    };
  }
}
