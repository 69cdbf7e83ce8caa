package io.github.ulysses4j.memory.cuda;

import static io.github.ulysses4j.memory.internal.MemoryInternals.INTERNALS;
import static java.nio.ByteOrder.LITTLE_ENDIAN;

import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.cpu.FloatCopier;
import io.github.ulysses4j.memory.cuda.CudaElementwise.Mode;
import io.github.ulysses4j.memory.cuda.ElementwiseKernels.Kernel;
import io.github.ulysses4j.memory.layout.CoalescedAxes;
import io.github.ulysses4j.memory.layout.ViewPair;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * Runs copies, casts, fills and adds on memory that a GPU can address, in as few kernel launches as
 * it can. It writes the parameter structs of views.cuh. Each GPU thread handles one <i>unit</i>: up
 * to 16 aligned bytes of a copy or a fill, or 1, 4 or 8 elements of a cast or an add.
 */
final class ViewPairLauncher {
  private static final int MAX_AXES = 4;
  private static final int PAIR_BYTES = 112;
  private static final int SMALL_BATCH = 32;
  private static final int LARGE_BATCH = 256;
  private static final int COPY_UNIT_BYTES = 16;
  private static final int CAST_UNIT_ELEMENTS = 8;
  private static final int SHORTEST_CAST_VECTOR = 4;

  /** Keeps a pair's indices, and the thread blocks of a whole launch, within 31 bits. */
  private static final long MAX_UNITS = 1L << 30;

  private ViewPairLauncher() {}

  static void run(CudaDevice device, Mode mode, List<ViewPair> pairs) {
    var copies = new ArrayList<ViewPair>();
    var conversions = new ArrayList<ViewPair>();
    pairs.forEach(pair -> (mode == Mode.COPY && pair.keepsType() ? copies : conversions).add(pair));
    boolean byDriver = copies.size() == 1 || !INTERNALS.kernels(device).areLoaded();
    if (byDriver && copies.stream().allMatch(ViewPair::isPlainCopy)) {
      copies.forEach(pair -> memcpy(device, pair.target(), pair.source()));
    } else {
      launch(device, Kernel.COPY_VIEWS, copies, 0);
    }
    launch(device, mode == Mode.ADD ? Kernel.ADD_VIEWS : Kernel.CAST_VIEWS, conversions, 0);
  }

  /** Fills a tensor from a pattern of eight bytes, in which its element repeats. */
  static void fill(CudaDevice device, Tensor target, long pattern) {
    var pair = new ViewPair(target, target);
    if (pair.isPlainCopy() && pattern == Long.rotateLeft(pattern, Byte.SIZE)) {
      device.submit(
          List.of(target),
          s -> s.fillBytes(INTERNALS.address(target), (byte) pattern, target.byteSize()));
    } else {
      launch(device, Kernel.FILL_VIEWS, List.of(pair), pattern);
    }
  }

  private static void memcpy(CudaDevice device, Tensor target, Tensor source) {
    device.submit(
        List.of(target, source),
        s -> s.copy(INTERNALS.address(target), INTERNALS.address(source), target.byteSize()));
  }

  private static void launch(CudaDevice device, Kernel kernel, List<ViewPair> pairs, long pattern) {
    var pieces = new ArrayList<ViewPair>();
    for (ViewPair pair : pairs) {
      pair.split(
          part -> part.axes().count() <= MAX_AXES && part.target().elementCount() <= MAX_UNITS,
          pieces::add);
    }
    int most = kernel == Kernel.COPY_VIEWS ? LARGE_BATCH : SMALL_BATCH;
    for (int start = 0; start < pieces.size(); start += most) {
      List<ViewPair> batch = pieces.subList(start, Math.min(pieces.size(), start + most));
      int capacity = batch.size() > SMALL_BATCH ? LARGE_BATCH : SMALL_BATCH;
      ByteBuffer struct = ByteBuffer.allocate(Long.BYTES + capacity * PAIR_BYTES);
      struct.order(LITTLE_ENDIAN).putLong(batch.size());
      var used = new ArrayList<Tensor>();
      int blocks = 0;
      for (ViewPair pair : batch) {
        blocks += putPair(struct, kernel, pair, pattern, blocks);
        used.add(pair.target());
        used.add(pair.source());
      }
      int grid = blocks;
      Kernel chosen = capacity == LARGE_BATCH ? Kernel.COPY_MANY_VIEWS : kernel;
      MemorySegment argument = MemorySegment.ofArray(struct.array());
      device.submit(used, s -> INTERNALS.kernels(device).launch(s, chosen, grid, argument));
    }
  }

  /** Appends one {@code ViewPair} struct of views.cuh, and returns its count of thread blocks. */
  private static int putPair(
      ByteBuffer struct, Kernel kernel, ViewPair pair, long pattern, int firstBlock) {
    CoalescedAxes axes = pair.axes();
    Tensor target = pair.target();
    Tensor source = pair.source();
    boolean converts = kernel == Kernel.CAST_VIEWS || kernel == Kernel.ADD_VIEWS;
    int width = target.dtype().byteSize();
    int elements =
        elementsOfUnit(pair, axes, converts ? CAST_UNIT_ELEMENTS : COPY_UNIT_BYTES / width);
    boolean floats = FloatCopier.handles(target.dtype()) && FloatCopier.handles(source.dtype());
    if (converts && (elements < SHORTEST_CAST_VECTOR || !floats)) {
      elements = 1;
    }
    int units = (int) (target.elementCount() / elements);
    struct.putLong(INTERNALS.address(target));
    struct.putLong(kernel == Kernel.FILL_VIEWS ? pattern : INTERNALS.address(source));
    putStrides(struct, axes.targetStrides, elements, target.dtype());
    putStrides(struct, axes.sourceStrides, elements, source.dtype());
    for (int axis = 0; axis < MAX_AXES; axis++) {
      struct.putInt(axis < axes.count() ? (int) axes.sizes[axis] / (axis == 0 ? elements : 1) : 1);
    }
    struct.putInt(units).putInt(firstBlock);
    struct.put((byte) axes.count()).put((byte) (converts ? elements : elements * width));
    struct.put(codeOf(target.dtype())).put(codeOf(source.dtype())).putInt(0);
    return Math.ceilDiv(units, ElementwiseKernels.THREADS);
  }

  private static void putStrides(ByteBuffer struct, long[] strides, int elements, DType dtype) {
    for (int axis = 0; axis < MAX_AXES; axis++) {
      long stride = axis < strides.length ? strides[axis] : 0;
      struct.putLong(stride * (axis == 0 ? elements : 1) * dtype.byteSize());
    }
  }

  /**
   * Returns the elements in a unit: the largest power of two, up to {@code most}, that divides the
   * length and the start of every contiguous run.
   */
  private static int elementsOfUnit(ViewPair pair, CoalescedAxes axes, int most) {
    if (!axes.isInnermostContiguous()) {
      return 1;
    }
    long multiples = most | axes.sizes[0];
    multiples |= INTERNALS.address(pair.target()) / pair.target().dtype().byteSize();
    multiples |= INTERNALS.address(pair.source()) / pair.source().dtype().byteSize();
    for (int axis = 1; axis < axes.count(); axis++) {
      multiples |= axes.targetStrides[axis] | axes.sourceStrides[axis];
    }
    return (int) Long.lowestOneBit(multiples);
  }

  private static byte codeOf(DType dtype) {
    return switch (dtype) {
      case F32 -> 0;
      case BF16 -> 1;
      case F16 -> 2;
      case F64 -> 3;
      case I32 -> 4;
      case I64 -> 5;
      case U8 -> 6;
      case BOOL -> 7;
    };
  }
}
