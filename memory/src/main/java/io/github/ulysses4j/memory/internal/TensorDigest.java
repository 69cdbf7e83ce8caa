package io.github.ulysses4j.memory.internal;

import static io.github.ulysses4j.memory.internal.MemoryInternals.INTERNALS;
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
import java.util.function.LongConsumer;
import java.util.stream.LongStream;

/**
 * A 64-bit hash of the elements of a tensor of up to three axes, which does not depend on the
 * strides or the device. The bytes are taken in row-major order as 4-byte words, in blocks of 1,024
 * words. Each word is multiplied by a hash of its position in its block and by a hash of the
 * block's number. The products are summed, in any order. comparisons.cuh computes the same hash on
 * a GPU.
 */
public final class TensorDigest {
  private static final int AXES = 3;
  private static final int PARAMS_BYTES = 72;
  private static final long ITEM_BYTES = 1 << 20;
  private static final int BYTES_PER_THREAD = 64;
  private static final int MAX_THREAD_BLOCKS = 1024;
  private static final int BLOCK_WORDS = 1024;

  /**
   * The hash of each position in a block. With this table a word costs one multiplication, and the
   * JIT vectorizes the loop.
   */
  private static final long[] POSITION_FACTORS =
      LongStream.range(0, BLOCK_WORDS).map(TensorDigest::hash).toArray();

  private TensorDigest() {}

  /** Writes the hash into a tensor of one i64. If that is on a GPU, the host does not wait. */
  public static void write(Tensor digest, Tensor tensor) {
    try (var lease = tensor.retain()) {
      Tensor values = lease.tensor();
      while (values.axes() < AXES) {
        values = values.unsqueeze(0);
      }
      if (values.elementCount() == 0) {
        digest.fill(0);
      } else if (digest.device() instanceof CudaDevice gpu
          && (values.device() == gpu || values.device() == gpu.pinned())) {
        launch(gpu, digest, values);
      } else if (values.device() instanceof CudaDevice owner) {
        try (var onOwner = INTERNALS.scratch(owner, digest)) {
          launch(owner, onOwner.tensor(), values);
          digest.copyFrom(onOwner.tensor());
        }
      } else {
        MemorySegment sum = MemorySegment.ofArray(new long[] {onHost(values)});
        digest.copyFrom(Tensor.wrap(sum, DType.I64, digest.shape()));
      }
    }
  }

  private static void launch(CudaDevice gpu, Tensor digest, Tensor values) {
    digest.fill(0);
    int width = values.dtype().byteSize();
    ByteBuffer struct = ByteBuffer.allocate(PARAMS_BYTES).order(LITTLE_ENDIAN);
    long address = INTERNALS.address(values);
    struct.putLong(INTERNALS.address(digest)).putLong(address).putLong(values.byteSize());
    struct.putLong(values.size(1)).putLong(values.size(2));
    for (int axis = 0; axis < AXES; axis++) {
      struct.putLong(values.stride(axis) * width);
    }
    struct.putInt(width).putInt(values.isContiguous() && address % Integer.BYTES == 0 ? 1 : 0);
    long wanted = Math.ceilDiv(values.byteSize(), ElementwiseKernels.THREADS * BYTES_PER_THREAD);
    int blocks = (int) Math.min(wanted, MAX_THREAD_BLOCKS);
    MemorySegment argument = MemorySegment.ofArray(struct.array());
    gpu.submit(
        List.of(digest, values),
        stream -> INTERNALS.kernels(gpu).launch(stream, Kernel.ADD_DIGEST, blocks, argument));
  }

  private static long onHost(Tensor values) {
    MemorySegment memory = INTERNALS.span(values);
    long bytes = values.byteSize();
    if (bytes <= ITEM_BYTES) {
      return ofPart(values, memory, 0, bytes);
    }
    var sum = new AtomicLong();
    LongConsumer addPart =
        item -> {
          long from = item * ITEM_BYTES;
          sum.addAndGet(ofPart(values, memory, from, Math.min(bytes, from + ITEM_BYTES)));
        };
    values.device().workers().forEach(Math.ceilDiv(bytes, ITEM_BYTES), _ -> addPart);
    return sum.get();
  }

  /** Hashes the bytes between two row-major offsets, one contiguous run at a time. */
  private static long ofPart(Tensor values, MemorySegment memory, long from, long to) {
    int[] block = new int[(int) Math.min(BLOCK_WORDS, to / Integer.BYTES)];
    if (values.isContiguous()) {
      return ofRun(memory, from, from, to, block);
    }
    int width = values.dtype().byteSize();
    long sum = 0;
    for (long at = from; at < to; ) {
      long row = at / width / values.size(2);
      long column = at / width % values.size(2);
      long element =
          row / values.size(1) * values.stride(0)
              + row % values.size(1) * values.stride(1)
              + column * values.stride(2);
      long end = Math.min(to, at + (values.stride(2) == 1 ? values.size(2) - column : 1) * width);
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
      sum += Integer.toUnsignedLong(block[i]) * POSITION_FACTORS[i];
    }
    return sum;
  }

  private static long ofBytes(MemorySegment memory, long shift, long from, long to) {
    long sum = 0;
    for (long at = from; at < to; at++) {
      long value = Byte.toUnsignedLong(memory.get(JAVA_BYTE, shift + at));
      long word = at / Integer.BYTES;
      long factor = POSITION_FACTORS[(int) (word % BLOCK_WORDS)] * blockFactor(word);
      sum += (value << (at % Integer.BYTES * Byte.SIZE)) * factor;
    }
    return sum;
  }

  private static long blockFactor(long word) {
    return hash(BLOCK_WORDS + word / BLOCK_WORDS);
  }

  /** The result is odd, so a change to one word always changes the sum. */
  private static long hash(long index) {
    long mixed = (index + 1) * 0x9e3779b97f4a7c15L;
    mixed = (mixed ^ (mixed >>> 32)) * 0xd6e8feb86659fd93L;
    return (mixed ^ (mixed >>> 32)) | 1;
  }
}
