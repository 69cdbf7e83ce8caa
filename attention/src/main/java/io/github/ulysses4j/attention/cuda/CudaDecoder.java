package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.cuda.LoadedKernels.Kernel;
import io.github.ulysses4j.attention.internal.Band;
import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.attention.internal.PageIndex;
import io.github.ulysses4j.attention.internal.PageKernel;
import io.github.ulysses4j.attention.internal.Queries;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.MemoryPool;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Flash-decoding over a KV cache: keeps the block table in device memory, and launches the kernels
 * of attention_decode.cu on it.
 */
final class CudaDecoder implements PageKernel.Decoder {
  static final String FATBIN = "attention_decode";
  static final String SPLIT_KERNEL = "decode_splits";

  private static final int PAGE_BYTES = 160;
  private static final int PARAMS_BYTES = 224;

  /** A block is one warp, and about this many blocks fit an SM. */
  private static final int BLOCKS_PER_SM = 10;

  private static final int LEAST_TILES_PER_SPLIT = 4;
  private static final int MOST_SPLITS = 512;

  private final CudaDevice gpu;
  private final PageIndex pages;
  private final TensorArena arena;
  private final Tensor table;
  private final int multiprocessors;
  private final boolean aligned;

  /**
   * The pages' tensors that another stream or the host may also use. Each launch must declare them,
   * since the order of this stream does not protect them.
   */
  private final List<Tensor> sharedTensors;

  CudaDecoder(CudaDevice gpu, PageIndex pages) {
    this.gpu = gpu;
    this.pages = pages;
    multiprocessors = gpu.gpu().multiprocessors();
    aligned =
        pages.pages().stream()
            .flatMap(page -> Stream.of(page.k(), page.v()))
            .allMatch(rows -> AttentionParams.isAligned(gpu, rows));
    sharedTensors =
        pages.pages().stream()
            .flatMap(page -> page.tensors().stream())
            .filter(tensor -> tensor.device() != gpu || gpu.communication() == gpu)
            .toList();
    arena = TensorArena.on(gpu);
    try {
      table = upload(pageStructs().fields.array(), arena);
    } catch (RuntimeException e) {
      arena.close();
      throw e;
    }
  }

  private KernelStruct pageStructs() {
    var struct = new KernelStruct(gpu, Math.multiplyExact(PAGE_BYTES, pages.pages().size()));
    for (int i = 0; i < pages.pages().size(); i++) {
      Page page = pages.pages().get(i);
      Tensor scales = page.scales();
      struct.rows(page.k()).rows(page.v()).rows(scales == null ? null : scales.select(0, 0));
      struct.pointer(scales == null ? null : scales.select(0, 1)).rows(page.grids());
      struct.fields.putLong(page.start()).putLong(pages.firstOf(i)).putLong(pages.firstOf(i + 1));
    }
    return struct;
  }

  /** Loads the kernels now, so that a later call does not wait for that. */
  static void prepare(CudaDevice gpu) {
    var _ = LoadedKernels.get(gpu, FATBIN, SPLIT_KERNEL);
  }

  @Override
  public void forward(Queries queries, AttentionOutput into) {
    Tensor q = queries.q();
    AttentionOptions options = queries.options();
    int dim = (int) q.size(3);
    int valueDim = (int) into.out().size(3);
    Kernel kernel = LoadedKernels.get(gpu, FATBIN, SPLIT_KERNEL);
    int tile = kernel.shape().keys();
    long rows = q.size(1) * queries.group();
    int blockRows = (int) Math.min(kernel.shape().queries(), Math.ceilDiv(rows, 4) * 4);
    long blocks = q.size(0) * (q.size(2) / queries.group()) * Math.ceilDiv(rows, blockRows);
    long first = pages.countBefore(queries.start());
    long keys = pages.countBefore(queries.end()) - first;
    long mostSplits = Math.clamp((long) BLOCKS_PER_SM * multiprocessors / blocks, 1, MOST_SPLITS);
    long keysPerSplit =
        Math.max(LEAST_TILES_PER_SPLIT, Math.ceilDiv(keys, mostSplits * tile)) * tile;
    long splits = Math.ceilDiv(keys, keysPerSplit);
    long allRows = into.lse().elementCount();
    Band band = queries.band();

    try (var scratch = TensorArena.on(gpu)) {
      // Sized for the most splits, so that every decoding step reuses the same block of the pool.
      Tensor partials = scratch.allocate(DType.F32, mostSplits * allRows * (valueDim + 1));
      var struct = new KernelStruct(gpu, PARAMS_BYTES).rows(q).rows(into.out()).rows(into.lse());
      struct.pointer(table).pointer(partials).pointer(slopes(queries, scratch)).uses(sharedTensors);
      struct.fields.putLong(first).putLong(first + keys).putLong(keysPerSplit);
      struct.fields.putLong(band.lowest()).putLong(band.highest()).putLong(band.diagonal());
      struct.ints(pages.pages().size(), splits, q.size(1), q.size(2), queries.group(), blockRows);
      DType stored = pages.pages().getFirst().k().dtype();
      struct.ints(dim, valueDim, CudaRowOps.codeOf(q.dtype()), CudaRowOps.codeOf(stored));
      struct.ints(aligned ? 1 : 0).fields.putFloat(options.scale(dim)).putFloat(options.softcap());

      struct.launch(kernel, blocks * splits, sharedBytes(blockRows, tile, dim, valueDim));
      struct.launch(LoadedKernels.get(gpu, FATBIN, "merge_splits"), allRows);
    }
  }

  /**
   * Returns an upper bound on the bytes of the block table, the splits' partial results, and the
   * {@link OptionArrays} of any kernel.
   */
  static double scratchBytes(CudaDevice gpu, AttentionShape shape, long pages) {
    double rows = (double) shape.batch() * shape.heads() * PageKernel.MOST_QUERIES;
    int blockRows = Objects.requireNonNull(LaunchShape.allIn(FATBIN).get(SPLIT_KERNEL)).queries();
    double splitRows =
        Math.min(
            MOST_SPLITS * rows, (double) BLOCKS_PER_SM * gpu.gpu().multiprocessors() * blockRows);
    double partials = Math.max(rows, splitRows) * (shape.valueDim() + 1) * Float.BYTES;
    return (double) MemoryPool.blockSize((long) partials)
        + 2.0 * (double) pages * PAGE_BYTES
        + (double) OptionArrays.roundedBytes(2L * (shape.heads() + 1));
  }

  /**
   * Returns the size of the kernel's {@code SharedArrays}, for a block of this many rows and keys.
   */
  static int sharedBytes(int rows, int keys, int dim, int valueDim) {
    int width = Math.ceilDiv(dim, 8) * 8;
    int valueWidth = Math.ceilDiv(valueDim, 8) * 8;
    int tile = keys * (Math.max(width, valueWidth) + 4);
    return Float.BYTES * (tile + rows * (width + valueWidth + keys + 3));
  }

  private static @Nullable Tensor slopes(Queries queries, TensorArena scratch) {
    if (!queries.options().hasAlibi()) {
      return null;
    }
    float[] slopes = new float[(int) queries.q().size(2)];
    for (int head = 0; head < slopes.length; head++) {
      slopes[head] = queries.options().alibiSlope(queries.firstHead() + head);
    }
    return scratch.copyOf(Tensor.wrap(slopes, slopes.length));
  }

  /** The size is rounded up to a power of two, so that a growing table reuses pool blocks. */
  private static Tensor upload(byte[] bytes, TensorArena arena) {
    Tensor host = Tensor.wrap(MemorySegment.ofArray(bytes), DType.U8, bytes.length);
    Tensor table = arena.allocate(DType.U8, Long.highestOneBit(2L * bytes.length - 1));
    OptionArrays.copyWithoutWaiting(table, host);
    return table;
  }

  @Override
  public void close() {
    arena.close();
  }
}
