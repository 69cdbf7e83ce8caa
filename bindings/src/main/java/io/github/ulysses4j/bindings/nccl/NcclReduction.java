package io.github.ulysses4j.bindings.nccl;

import io.github.ulysses4j.bindings.nccl.raw.nccl_h;

/** How a reduction combines the ranks' elements. */
public enum NcclReduction {
  /** Their sum. */
  SUM(nccl_h.ncclSum()),
  /** Their product. */
  PRODUCT(nccl_h.ncclProd()),
  /** The greatest. */
  MAX(nccl_h.ncclMax()),
  /** The least. */
  MIN(nccl_h.ncclMin()),
  /** Their mean. */
  AVERAGE(nccl_h.ncclAvg());

  final int code;

  NcclReduction(int code) {
    this.code = code;
  }
}
