package io.github.ulysses4j.bindings.nccl;

import io.github.ulysses4j.bindings.nccl.raw.nccl_h;

/** The element types of a transfer. */
public enum NcclType {
  /** Signed bytes. */
  INT8,
  /** Unsigned bytes, which carry any data that is not reduced. */
  UINT8,
  /** Java's int. */
  INT32,
  /** Java's long. */
  INT64,
  /** IEEE half precision. */
  F16,
  /** bfloat16. */
  BF16,
  /** IEEE single precision. */
  F32,
  /** IEEE double precision. */
  F64;

  /** Looks up the {@code ncclDataType_t} late, so that loading this enum needs no native access. */
  int code() {
    return switch (this) {
      case INT8 -> nccl_h.ncclInt8();
      case UINT8 -> nccl_h.ncclUint8();
      case INT32 -> nccl_h.ncclInt32();
      case INT64 -> nccl_h.ncclInt64();
      case F16 -> nccl_h.ncclFloat16();
      case BF16 -> nccl_h.ncclBfloat16();
      case F32 -> nccl_h.ncclFloat32();
      case F64 -> nccl_h.ncclFloat64();
    };
  }
}
