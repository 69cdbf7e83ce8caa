package io.github.ulysses4j.attention.cpu.scores;

import static io.github.ulysses4j.memory.cpu.Panels.WIDE;
import static io.github.ulysses4j.memory.cpu.Panels.WIDEST;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_SHORT_UNALIGNED;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.cpu.kernels.RowPrefetcher;
import io.github.ulysses4j.attention.mask.DenseTerm;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.cpu.FloatCopier;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Reads a dense mask or a bias as the floats that it adds to the scores, and writes dbias. An
 * <i>index</i> and a stride count elements of the tensor. An instance is for one thread.
 */
public final class TermElements {
  private static final int MINUS_INFINITY = Float.floatToRawIntBits(Float.NEGATIVE_INFINITY);

  public final long queryStride;
  public final long keyStride;

  private final MemorySegment memory;
  private final RowPrefetcher prefetcher;
  private final DType dtype;
  private final int elementBytes;
  private final long batchStride;
  private final long headStride;
  private final long origin;

  /** Null if the elements are flags. */
  private final @Nullable FloatCopier copier;

  private final byte[] flags;

  public TermElements(AttentionCall call, DenseTerm term) {
    memory = term.tensor().segment();
    prefetcher = new RowPrefetcher(memory);
    dtype = term.tensor().dtype();
    elementBytes = dtype.byteSize();
    batchStride = term.stride(0);
    headStride = term.stride(1);
    queryStride = term.stride(2);
    keyStride = term.stride(3);
    origin = offset(call.firstBatchRow(), call.firstHead(), call.firstQuery(), call.firstKey());
    copier = term.isFlags() ? null : new FloatCopier(memory, dtype, WIDEST);
    flags = new byte[term.isFlags() ? WIDEST : 0];
  }

  private long offset(long batchRow, int head, long query, long key) {
    return batchRow * batchStride + head * headStride + query * queryStride + key * keyStride;
  }

  /** Returns the index of a score's element. The arguments are local to the call. */
  public long index(long batchRow, int head, long query, long key) {
    return origin + offset(batchRow, head, query, key);
  }

  public float get(long index) {
    return switch (dtype) {
      case F32 -> memory.getAtIndex(JAVA_FLOAT_UNALIGNED, index);
      case BF16 -> FloatCopier.fromBf16(memory.getAtIndex(JAVA_SHORT_UNALIGNED, index));
      case F16 -> Float.float16ToFloat(memory.getAtIndex(JAVA_SHORT_UNALIGNED, index));
      default -> termOf(memory.get(JAVA_BYTE, index));
    };
  }

  /** Returns −∞ for a flag of 0, and otherwise 0. A branch would often be mispredicted. */
  private static float termOf(byte flag) {
    return Float.intBitsToFloat((((flag & 0xff) - 1) >> 31) & MINUS_INFINITY);
  }

  /** Stores an element of an f32 tensor. */
  public void set(long index, float value) {
    memory.setAtIndex(JAVA_FLOAT_UNALIGNED, index, value);
  }

  /** Sets a line of an f32 tensor to 0. */
  public void clear(long index, long stride, int length) {
    if (stride == 1) {
      memory.asSlice(index * Float.BYTES, (long) length * Float.BYTES).fill((byte) 0);
    } else {
      for (int i = 0; i < length; i++) {
        set(index + i * stride, 0);
      }
    }
  }

  /** Returns how many elements from this one on equal it: at least 1, and at most {@code most}. */
  long runLength(long index, long stride, long most) {
    if (stride == 0) {
      return most;
    }
    if (stride == 1) { // a run ends where it first differs from itself, shifted by one element
      long start = index * elementBytes;
      long bytes = (most - 1) * elementBytes;
      // Two slices, since JDK 22 finds no difference between two ranges of one segment object.
      long differs =
          memory.asSlice(start, bytes).mismatch(memory.asSlice(start + elementBytes, bytes));
      return differs < 0 ? most : differs / elementBytes + 1;
    }
    float first = get(index);
    long length = 1;
    while (length < most && get(index + length * stride) == first) {
      length++;
    }
    return length;
  }

  /** Loads contiguous lines into the processor's cache. It pays only for short ones. */
  void prefetch(long index, long lineStride, int lines, int length) {
    prefetcher.load(index * elementBytes, lineStride * elementBytes, lines, length * elementBytes);
  }

  /** Reads lines of up to {@code WIDEST} elements as the rows of a wide matrix. */
  public void read(
      float[] w, int wide, long index, long lineStride, int lines, long stride, int length) {
    for (int line = 0; line < lines; line++) {
      readLine(w, wide + line * WIDE, index + line * lineStride, stride, length);
    }
  }

  /** As {@link #read} for contiguous lines, but copies their bytes without converting them. */
  void readBits(float[] w, int wide, long index, long lineStride, int lines, int length) {
    MemorySegment into = MemorySegment.ofArray(w);
    for (int line = 0; line < lines; line++) {
      long from = (index + line * lineStride) * elementBytes;
      long to = (long) (wide + line * WIDE) * Float.BYTES;
      MemorySegment.copy(memory, from, into, to, (long) length * elementBytes);
    }
  }

  private void readLine(float[] w, int to, long index, long stride, int length) {
    if (stride == 0) {
      Arrays.fill(w, to, to + length, get(index));
    } else if (stride != 1) {
      for (int i = 0; i < length; i++) {
        w[to + i] = get(index + i * stride);
      }
    } else if (copier != null) {
      copier.read(index, w, to, length);
    } else {
      MemorySegment.copy(memory, JAVA_BYTE, index, flags, 0, length);
      for (int i = 0; i < length; i++) {
        w[to + i] = termOf(flags[i]);
      }
    }
  }

  /** The reverse of {@link #read}, for an f32 tensor. */
  public void write(
      float[] w, int wide, long index, long lineStride, int lines, long stride, int length) {
    for (int line = 0; line < lines; line++) {
      long first = index + line * lineStride;
      if (stride == 1) {
        Objects.requireNonNull(copier).write(first, w, wide + line * WIDE, length);
      } else {
        for (int i = 0; i < length; i++) {
          set(first + i * stride, w[wide + line * WIDE + i]);
        }
      }
    }
  }
}
