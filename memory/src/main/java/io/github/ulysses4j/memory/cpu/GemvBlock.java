package io.github.ulysses4j.memory.cpu;

import static io.github.ulysses4j.memory.cpu.Panels.LANES;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.cpu.GemvKernels.Run;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/**
 * One thread's products of a vector with a block of rows, of any width and in any host memory. A
 * block is up to four runs of rows. Rows that {@link GemvKernels} cannot read in place are copied
 * to a per-thread buffer. All instances share that buffer, so a thread must finish one block before
 * it starts another.
 */
public final class GemvBlock {
  /** The most runs in a block. */
  public static final int RUNS = 4;

  /** The most rows of a run. */
  public static final int LONGEST_RUN = 256;

  /** The most rows of a block. */
  public static final int MOST_ROWS = RUNS * LONGEST_RUN;

  private static final ThreadLocal<MemorySegment> BUFFERS =
      ThreadLocal.withInitial(() -> MemorySegment.NULL);

  private final GemvKernels kernels;
  private final DType dtype;
  private final ElementPacking packing;
  private final int width;
  private final int vectors;
  private final int partials;
  private final Run[] runs = new Run[RUNS];
  private int count;
  private int pitch;
  private float @Nullable [] widened;

  /**
   * Makes a block for rows of f32, bf16, f16, or u8 for signed bytes, where each run has its own
   * vector. {@code partials} is the offset that {@link #reservePartials} returned.
   */
  public GemvBlock(GemvKernels kernels, DType dtype, int width, int partials) {
    this.kernels = kernels;
    this.dtype = dtype;
    this.packing = ElementPacking.of(dtype);
    this.width = width;
    this.vectors = Math.ceilDiv(width, packing.parts * LANES);
    this.partials = partials;
  }

  /** Reserves space for partial dot products, which all of a thread's instances can share. */
  public static int reservePartials(Workspace workspace) {
    return workspace.reserve((MOST_ROWS + 1) * LANES);
  }

  /** Returns the floats that a vector takes after {@link #arrange}, with its padding. */
  public int floats() {
    return vectors * packing.parts * LANES;
  }

  /** Copies a vector into {@code w}, zero-padded, in the order in which a row is unpacked. */
  public void arrange(float[] w, int vector, float[] from) {
    Arrays.fill(w, vector + width - width % (packing.parts * LANES), vector + floats(), 0);
    if (packing == ElementPacking.WHOLE) {
      System.arraycopy(from, 0, w, vector, width);
      return;
    }
    for (int i = 0; i < width; i++) {
      w[vector + placeOf(i)] = from[i];
    }
  }

  /** Returns the position to which {@link #arrange} moves an element. */
  public int placeOf(int index) {
    int word = index >> Integer.numberOfTrailingZeros(packing.parts);
    return ScalarGemvKernels.place(word, index & (packing.parts - 1), packing.parts);
  }

  /**
   * Starts a block whose longest run has {@code pitch} rows. That is also the distance between the
   * runs' results or weights.
   */
  public void begin(int pitch) {
    this.pitch = pitch;
    count = 0;
  }

  /** Adds a run of at least one row, {@code stride} elements apart from element {@code first}. */
  public void add(MemorySegment memory, long first, long stride, int rows) {
    int size = dtype.byteSize();
    boolean inPlace = memory.isNative() && dtype != DType.F16 && width == floats();
    Run run =
        inPlace
            ? new Run(memory, first * size, stride * size, rows)
            : staged(memory, first, stride, rows);
    Arrays.fill(runs, count++, RUNS, run); // also fills the later slots, in case no more runs come
  }

  private Run staged(MemorySegment memory, long first, long stride, int rows) {
    long rowBytes = (long) vectors * LANES * Integer.BYTES;
    if (BUFFERS.get().byteSize() < RUNS * rowBytes * pitch) {
      long room = Long.highestOneBit(2 * RUNS * rowBytes * pitch - 1);
      BUFFERS.set(Arena.ofAuto().allocate(room, CacheLines.BYTES));
    }
    MemorySegment buffer = BUFFERS.get().asSlice(rowBytes * pitch * count, rowBytes * rows);
    if (width < floats()) {
      buffer.fill((byte) 0);
    }
    if (dtype == DType.F16) {
      float[] row = widened == null ? new float[width] : widened;
      widened = row;
      var halves = new FloatCopier(memory, dtype, width);
      for (int i = 0; i < rows; i++) {
        halves.read(first + i * stride, row, 0, width);
        MemorySegment.copy(row, 0, buffer, JAVA_FLOAT_UNALIGNED, i * rowBytes, width);
      }
    } else {
      long size = dtype.byteSize();
      for (int i = 0; i < rows; i++) {
        MemorySegment.copy(memory, (first + i * stride) * size, buffer, i * rowBytes, width * size);
      }
    }
    return new Run(buffer, 0, rowBytes, rows);
  }

  /**
   * Writes each row's dot product with an arranged vector. After a run's results it may write
   * garbage, up to a multiple of {@code LANES}.
   */
  public void dots(float[] w, int into, int vector) {
    kernels.partialDots(w, partials, vector, rows());
    for (int run = 0; run < count; run++) {
      kernels.sumLanes(w, into + run * pitch, partials + run * LANES, pitch);
    }
  }

  /**
   * Adds each row times its weight to an arranged vector. Each of the four runs has {@code pitch}
   * weights, and those without a row must be 0.
   */
  public void addWeighted(float[] w, int sum, int weights) {
    kernels.addWeighted(w, sum, weights, rows());
  }

  private GemvKernels.Rows rows() {
    return new GemvKernels.Rows(packing, vectors, runs[0], runs[1], runs[2], runs[3]);
  }
}
