package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.cuda.LoadedKernels.Kernel;
import io.github.ulysses4j.attention.internal.DecodeCalls;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import java.util.Objects;

/**
 * The decode kernel for one type of page and one padded head dim. Its shape is in
 * decode/tile_shapes.def, and {@code toString} gives its name, such as {@code decode_bf16_128}.
 *
 * @param stored u8 for int8 pages
 */
record DecodeFamily(DType stored, int dim) {
  /** The shared memory that the system takes for each block. */
  private static final int RESERVED_BYTES = 1024;

  static DecodeFamily of(DType stored, long dim, long valueDim) {
    long widest = Math.max(dim, valueDim);
    return new DecodeFamily(
        stored,
        widest <= 64 ? 64 : widest <= 128 ? 128 : widest <= DecodeCalls.WIDEST_NARROW ? 256 : 576);
  }

  static DecodeFamily of(AttentionShape shape, boolean int8) {
    return of(int8 ? DType.U8 : shape.dtype(), shape.dim(), shape.valueDim());
  }

  Kernel load(CudaDevice gpu) {
    return LoadedKernels.get(gpu, "attention_" + this, toString());
  }

  /** Its {@code queries} are the most rows of a block, and its {@code keys} those of one tile. */
  LaunchShape shape() {
    return Objects.requireNonNull(LaunchShape.allIn("attention_" + this).get(toString()));
  }

  /** Returns the rows that one warp works on. */
  int warpRows() {
    return stored.byteSize() == 2 ? 16 : 8;
  }

  /** Returns how many blocks the GPU runs at once. */
  int blocksAtOnce(CudaDevice gpu) {
    if (dim > DecodeCalls.WIDEST_NARROW) {
      return gpu.gpu().multiprocessors(); // a wide block takes all the registers of its SM
    }
    // The largest block fills its SM.
    int shared = gpu.gpu().maxSharedMemoryPerBlock() + RESERVED_BYTES;
    return gpu.gpu().multiprocessors() * (shared / (shape().sharedBytes() + RESERVED_BYTES));
  }

  @Override
  public String toString() {
    return "decode_" + (stored == DType.U8 ? "int8" : stored) + "_" + dim;
  }
}
