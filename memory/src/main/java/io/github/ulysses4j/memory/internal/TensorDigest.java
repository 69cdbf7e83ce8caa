package io.github.ulysses4j.memory.internal;

import static io.github.ulysses4j.memory.internal.Siblings.MEMORY;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static java.nio.ByteOrder.LITTLE_ENDIAN;

import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.cuda.ElementwiseKernels;
import io.github.ulysses4j.memory.cuda.ElementwiseKernels.Kernel;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.LongStream;

/**
 * A 64-bit hash of the elements of a tensor of up to three axes, the same for any strides and on
 * any device. Each word of four bytes, in row-major order, is multiplied by a hash of its place in
 * its block and by a hash of the block's number. The products are summed, in any order.
 * comparisons.cuh is the GPU's twin.
 */
public final class TensorDigest {
  private static final int AXES = 3;
  private static final int PARAMS_BYTES = 72;
  private static final long ITEM_BYTES = 1 << 20;
  private static final int BYTES_PER_THREAD = 64;
  private static final int MOST_BLOCKS = 1024;
  private static final int BLOCK_WORDS = 1024;

  /** With these in a table, a word costs one multiplication, and the JIT vectorizes the loop. */
  private static final long[] PLACE_FACTORS =
      LongStream.range(0, BLOCK_WORDS).map(TensorDigest::hash).toArray();

  private TensorDigest() {}

  /** Writes the digest into one i64. If that is on a GPU, the host does not wait. */
  public static void write(Tensor digest, Tensor values) {
    try (var lease = values.retain()) {
      Tensor cube = lease.tensor();
      while (cube.axes() < AXES) {
        cube = cube.unsqueeze(0);
      }
      if (cube.elementCount() == 0) {
        digest.fill(0);
      } else if (digest.device() instanceof CudaDevice gpu
          && (cube.device() == gpu || cube.device() == gpu.pinned())) {
        launch(gpu, digest, cube);
      } else if (cube.device() instanceof CudaDevice owner) {
        try (var there = MEMORY.scratch(owner, digest.dtype(), digest.shape())) {
          launch(owner, there.tensor(), cube);
          digest.copyFrom(there.tensor());
        }
      } else {
        MemorySegment sum = MemorySegment.ofArray(new long[] {onHost(cube)});
        digest.copyFrom(Tensor.wrap(sum, DType.I64, digest.shape()));
      }
    }
  }

  private static void launch(CudaDevice gpu, Tensor digest, Tensor cube) {
    digest.fill(0);
    int width = cube.dtype().byteSize();
    ByteBuffer struct = ByteBuffer.allocate(PARAMS_BYTES).order(LITTLE_ENDIAN);
    struct.putLong(MEMORY.address(digest)).putLong(MEMORY.address(cube)).putLong(cube.byteSize());
    struct.putLong(cube.size(1)).putLong(cube.size(2));
    for (int axis = 0; axis < AXES; axis++) {
      struct.putLong(cube.stride(axis) * width);
    }
    struct
        .putInt(width)
        .putInt(cube.isContiguous() && MEMORY.address(cube) % Integer.BYTES == 0 ? 1 : 0);
    long wanted = Math.ceilDiv(cube.byteSize(), ElementwiseKernels.THREADS * BYTES_PER_THREAD);
    int blocks = (int) Math.min(wanted, MOST_BLOCKS);
    MemorySegment argument = MemorySegment.ofArray(struct.array());
    gpu.submit(
        List.of(digest, cube),
        stream -> MEMORY.kernels(gpu).launch(stream, Kernel.ADD_DIGEST, blocks, argument));
  }

  private static long onHost(Tensor cube) {
    MemorySegment memory = MEMORY.span(cube);
    long bytes = cube.byteSize();
    if (bytes <= ITEM_BYTES) {
      return ofPart(cube, memory, 0, bytes);
    }
    var sum = new AtomicLong();
    cube.device()
        .workers()
        .forEach(
            Math.ceilDiv(bytes, ITEM_BYTES),
            _ ->
                item -> {
                  long from = item * ITEM_BYTES;
                  sum.addAndGet(ofPart(cube, memory, from, Math.min(bytes, from + ITEM_BYTES)));
                });
    return sum.get();
  }

  /** Sums over the bytes between two row-major offsets, a run of adjacent ones at a time. */
  private static long ofPart(Tensor cube, MemorySegment memory, long from, long to) {
    int[] block = new int[(int) Math.min(BLOCK_WORDS, to / Integer.BYTES)];
    if (cube.isContiguous()) {
      return ofRun(memory, from, from, to, block);
    }
    int width = cube.dtype().byteSize();
    long sum = 0;
    for (long at = from; at < to; ) {
      long row = at / width / cube.size(2);
      long column = at / width % cube.size(2);
      long element =
          row / cube.size(1) * cube.stride(0)
              + row % cube.size(1) * cube.stride(1)
              + column * cube.stride(2);
      long end = Math.min(to, at + (cube.stride(2) == 1 ? cube.size(2) - column : 1) * width);
      sum += ofRun(memory, element * width, at, end, block);
      at = end;
    }
    return sum;
  }

  private static long ofRun(MemorySegment memory, long offset, long from, long to, int[] block) {
    long shift = offset - from;
    long at = Math.min(to, Math.ceilDiv(from, Integer.BYTES) * Integer.BYTES);
    long sum = ofBytes(memory, shift, from, at);
    while (to - at >= Integer.BYTES) {
      long word = at / Integer.BYTES;
      int first = (int) (word % BLOCK_WORDS);
      int count = (int) Math.min(BLOCK_WORDS - first, (to - at) / Integer.BYTES);
      MemorySegment.copy(memory, JAVA_INT_UNALIGNED, shift + at, block, first, count);
      sum += ofWords(block, first, first + count) * blockFactor(word);
      at += (long) count * Integer.BYTES;
    }
    return sum + ofBytes(memory, shift, at, to);
  }

  private static long ofWords(int[] block, int first, int end) {
    long sum = 0;
    for (int i = first; i < end; i++) {
      sum += Integer.toUnsignedLong(block[i]) * PLACE_FACTORS[i];
    }
    return sum;
  }

  private static long ofBytes(MemorySegment memory, long shift, long from, long to) {
    long sum = 0;
    for (long at = from; at < to; at++) {
      long value = Byte.toUnsignedLong(memory.get(JAVA_BYTE, shift + at));
      long word = at / Integer.BYTES;
      long factor = PLACE_FACTORS[(int) (word % BLOCK_WORDS)] * blockFactor(word);
      sum += (value << (at % Integer.BYTES * Byte.SIZE)) * factor;
    }
    return sum;
  }

  private static long blockFactor(long word) {
    return hash(BLOCK_WORDS + word / BLOCK_WORDS);
  }

  /** It is odd, so a change to one word always changes the sum. */
  private static long hash(long index) {
    long mixed = (index + 1) * 0x9e3779b97f4a7c15L;
    mixed = (mixed ^ (mixed >>> 32)) * 0xd6e8feb86659fd93L;
    return (mixed ^ (mixed >>> 32)) | 1;
  }
}
