package io.github.ulysses4j.memory.cuda;

import static java.nio.ByteOrder.LITTLE_ENDIAN;

import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.cpu.FloatRuns;
import io.github.ulysses4j.memory.cuda.ElementwiseKernels.Kernel;
import io.github.ulysses4j.memory.layout.CoalescedAxes;
import io.github.ulysses4j.memory.layout.ViewPair;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * Does moves that a GPU can address in as few launches as it can. It writes views.cuh's structs.
 */
final class ViewPairLauncher {
  enum Work {
    COPY,
    ADD
  }

  private static final int AXES = 4;
  private static final int PAIR_BYTES = 112;
  private static final int FEW = 32;
  private static final int MANY = 256;
  private static final int WIDEST_UNIT = 16;
  private static final int GROUP = 4;

  /** Keeps a pair's indices, and the blocks of a whole batch, within 31 bits. */
  private static final long MAX_UNITS = 1L << 30;

  private final CudaDevice device;
  private final Work work;
  private final List<ViewPair> copies = new ArrayList<>();
  private final List<ViewPair> conversions = new ArrayList<>();

  ViewPairLauncher(CudaDevice device, Work work) {
    this.device = device;
    this.work = work;
  }

  void add(ViewPair move) {
    (work == Work.COPY && move.keepsType() ? copies : conversions).add(move);
  }

  void launch() {
    boolean byDriver = copies.size() == 1 || !device.resources().kernels.areLoaded();
    if (byDriver && copies.stream().allMatch(ViewPair::isPlainCopy)) {
      copies.forEach(this::copyRun);
    } else {
      launch(device, Kernel.COPY_VIEWS, copies, 0);
    }
    launch(device, work == Work.ADD ? Kernel.ADD_VIEWS : Kernel.CAST_VIEWS, conversions, 0);
  }

  /** Fills a tensor from a pattern of eight bytes, in which its element repeats. */
  static void fill(CudaDevice device, Tensor target, long pattern) {
    var move = new ViewPair(target, target);
    if (move.isPlainCopy() && pattern == Long.rotateLeft(pattern, Byte.SIZE)) {
      device.submit(
          List.of(target), s -> s.fillBytes(target.address(), (byte) pattern, target.byteSize()));
    } else {
      launch(device, Kernel.FILL_VIEWS, List.of(move), pattern);
    }
  }

  private void copyRun(ViewPair move) {
    Tensor target = move.target();
    device.submit(
        List.of(target, move.source()),
        s -> s.copy(target.address(), move.source().address(), target.byteSize()));
  }

  private static void launch(CudaDevice device, Kernel kernel, List<ViewPair> moves, long pattern) {
    var pieces = new ArrayList<ViewPair>();
    for (ViewPair move : moves) {
      move.split(
          part -> part.axes().count() <= AXES && part.target().elementCount() <= MAX_UNITS,
          pieces::add);
    }
    int most = kernel == Kernel.COPY_VIEWS ? MANY : FEW;
    for (int start = 0; start < pieces.size(); start += most) {
      List<ViewPair> batch = pieces.subList(start, Math.min(pieces.size(), start + most));
      int capacity = batch.size() > FEW ? MANY : FEW;
      ByteBuffer struct = ByteBuffer.allocate(Long.BYTES + capacity * PAIR_BYTES);
      struct.order(LITTLE_ENDIAN).putLong(batch.size());
      var used = new ArrayList<Tensor>();
      int blocks = 0;
      for (ViewPair move : batch) {
        blocks += putPair(struct, kernel, move, pattern, blocks);
        used.add(move.target());
        used.add(move.source());
      }
      int grid = blocks;
      Kernel chosen = capacity == MANY ? Kernel.COPY_MANY_VIEWS : kernel;
      MemorySegment argument = MemorySegment.ofArray(struct.array());
      device.submit(used, s -> device.resources().kernels.launch(s, chosen, grid, argument));
    }
  }

  /** Appends a {@code ViewPair}, and returns how many blocks it takes. */
  private static int putPair(
      ByteBuffer struct, Kernel kernel, ViewPair move, long pattern, int firstBlock) {
    CoalescedAxes axes = move.axes();
    Tensor target = move.target();
    Tensor source = move.source();
    boolean converts = kernel == Kernel.CAST_VIEWS || kernel == Kernel.ADD_VIEWS;
    int width = target.dtype().byteSize();
    int elements = elementsOfUnit(move, axes, converts ? GROUP : WIDEST_UNIT / width);
    boolean floats = FloatRuns.handles(target.dtype()) && FloatRuns.handles(source.dtype());
    if (converts && (elements < GROUP || !floats)) {
      elements = 1;
    }
    int units = (int) (target.elementCount() / elements);
    struct.putLong(target.address());
    struct.putLong(kernel == Kernel.FILL_VIEWS ? pattern : source.address());
    putStrides(struct, axes.targetStrides, elements, target.dtype());
    putStrides(struct, axes.sourceStrides, elements, source.dtype());
    for (int axis = 0; axis < AXES; axis++) {
      struct.putInt(axis < axes.count() ? (int) axes.sizes[axis] / (axis == 0 ? elements : 1) : 1);
    }
    struct.putInt(units).putInt(firstBlock);
    struct.put((byte) axes.count()).put((byte) (converts ? elements : elements * width));
    struct.put(codeOf(target.dtype())).put(codeOf(source.dtype())).putInt(0);
    return Math.ceilDiv(units, ElementwiseKernels.THREADS);
  }

  private static void putStrides(ByteBuffer struct, long[] strides, int elements, DType dtype) {
    for (int axis = 0; axis < AXES; axis++) {
      long stride = axis < strides.length ? strides[axis] : 0;
      struct.putLong(stride * (axis == 0 ? elements : 1) * dtype.byteSize());
    }
  }

  /** Returns the largest power of two, up to {@code most}, to which every run is aligned. */
  private static int elementsOfUnit(ViewPair move, CoalescedAxes axes, int most) {
    if (!axes.hasRuns()) {
      return 1;
    }
    long multiples = most | axes.sizes[0];
    multiples |= move.target().address() / move.target().dtype().byteSize();
    multiples |= move.source().address() / move.source().dtype().byteSize();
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
