package io.github.ulysses4j.bindings.nccl;

import io.github.ulysses4j.bindings.nccl.raw.nccl_h;

/** The element types of a transfer. */
public enum NcclType {
  /** Signed bytes. */
  INT8(nccl_h.ncclInt8()),
  /** Unsigned bytes, which carry any data that is not reduced. */
  UINT8(nccl_h.ncclUint8()),
  /** Java's int. */
  INT32(nccl_h.ncclInt32()),
  /** Java's long. */
  INT64(nccl_h.ncclInt64()),
  /** IEEE half precision. */
  F16(nccl_h.ncclFloat16()),
  /** bfloat16. */
  BF16(nccl_h.ncclBfloat16()),
  /** IEEE single precision. */
  F32(nccl_h.ncclFloat32()),
  /** IEEE double precision. */
  F64(nccl_h.ncclFloat64());

  final int code;

  NcclType(int code) {
    this.code = code;
  }
}
