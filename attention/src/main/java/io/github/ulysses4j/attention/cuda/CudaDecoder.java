package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.internal.Band;
import io.github.ulysses4j.attention.internal.Checks;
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
import org.jspecify.annotations.Nullable;

/** A table of pages in device memory, and the launches of attention_decode.cu over it. */
final class CudaDecoder implements PageKernel.Decoder {
  static final String SPLITS = "decode_splits";
  static final String MERGE = "merge_splits";

  private static final int ENTRY_BYTES = 160;
  private static final int PARAMS_BYTES = 224;
  private static final int TILE = 32;

  /** With the widest heads, these just fit the shared memory of an sm_86. */
  private static final int MOST_ROWS = 28;

  private static final int MERGE_THREADS = 256;

  /** A block is one warp, and about this many fit a multiprocessor. */
  private static final int BLOCKS_PER_UNIT = 10;

  private static final int SHORTEST_SPLIT = 4 * TILE;
  private static final int MOST_SPLITS = 512;

  static final int MOST_SHARED_BYTES = sharedBytes(MOST_ROWS, Checks.MAX_DIM, Checks.MAX_DIM);

  private final CudaDevice gpu;
  private final PageIndex pages;
  private final TensorArena arena;
  private final Tensor table;
  private final int units;
  private final boolean aligned;

  /** Those of the pages' tensors that the order of this stream alone does not protect. */
  private final List<Tensor> foreign;

  CudaDecoder(CudaDevice gpu, PageIndex pages) {
    this.gpu = gpu;
    this.pages = pages;
    units = gpu.gpu().multiprocessors();
    aligned = pages.pages().stream().allMatch(page -> isAligned(page.k()) && isAligned(page.v()));
    foreign =
        pages.pages().stream()
            .flatMap(page -> page.tensors().stream())
            .filter(tensor -> tensor.device() != gpu || gpu.communication() == gpu)
            .toList();
    arena = TensorArena.on(gpu);
    try {
      table = upload(entries().fields.array(), arena);
    } catch (RuntimeException e) {
      arena.close();
      throw e;
    }
  }

  private KernelStruct entries() {
    var struct = new KernelStruct(gpu, Math.multiplyExact(ENTRY_BYTES, pages.pages().size()));
    for (int i = 0; i < pages.pages().size(); i++) {
      Page page = pages.pages().get(i);
      Tensor scales = page.scales();
      struct.rows(page.k()).rows(page.v()).rows(scales == null ? null : scales.select(0, 0));
      struct.pointer(scales == null ? null : scales.select(0, 1)).rows(page.grids());
      struct.fields.putLong(page.start()).putLong(pages.firstOf(i)).putLong(pages.firstOf(i + 1));
    }
    return struct;
  }

  private boolean isAligned(Tensor rows) {
    long bits = rows.size(3) | rows.stride(0) | rows.stride(1) | rows.stride(2);
    return ((bits * rows.dtype().byteSize()) | gpu.addressOf(rows)) % 16 == 0;
  }

  @Override
  public void forward(Queries queries, AttentionOutput into) {
    Tensor q = queries.q();
    AttentionOptions options = queries.options();
    int dim = (int) q.size(3);
    int valueDim = (int) into.out().size(3);
    long rows = q.size(1) * queries.group();
    int blockRows = (int) Math.min(MOST_ROWS, Math.ceilDiv(rows, 4) * 4);
    long blocks = q.size(0) * (q.size(2) / queries.group()) * Math.ceilDiv(rows, blockRows);
    long first = pages.countBefore(queries.start());
    long keys = pages.countBefore(queries.end()) - first;
    long wanted = Math.clamp((long) BLOCKS_PER_UNIT * units / blocks, 1, MOST_SPLITS);
    long step = Math.max(SHORTEST_SPLIT, Math.ceilDiv(keys, wanted * TILE) * TILE);
    long splits = Math.ceilDiv(keys, step);
    long allRows = into.lse().elementCount();
    Band band = queries.band();

    try (var scratch = TensorArena.on(gpu)) {
      // Sized for the most splits, so that every step finds the same block in the pool.
      Tensor partials = scratch.allocate(DType.F32, wanted * allRows * (valueDim + 1));
      var struct = new KernelStruct(gpu, PARAMS_BYTES).rows(q).rows(into.out()).rows(into.lse());
      struct.pointer(table).pointer(partials).pointer(slopes(queries, scratch)).uses(foreign);
      struct.fields.putLong(first).putLong(first + keys).putLong(step);
      struct.fields.putLong(band.lowest()).putLong(band.highest()).putLong(band.diagonal());
      struct.ints(pages.pages().size(), splits, q.size(1), q.size(2), queries.group(), blockRows);
      DType stored = pages.pages().getFirst().k().dtype();
      struct.ints(dim, valueDim, CudaRowOps.codeOf(q.dtype()), CudaRowOps.codeOf(stored));
      struct.ints(aligned ? 1 : 0).fields.putFloat(options.scale(dim)).putFloat(options.softcap());

      LoadedKernels modules = LoadedKernels.of(gpu);
      int shared = sharedBytes(blockRows, dim, valueDim);
      struct.launch(modules.decodeKernel(gpu, SPLITS), blocks * splits, TILE, shared);
      struct.launch(modules.decodeKernel(gpu, MERGE), allRows, MERGE_THREADS, 0);
    }
  }

  /** Bounds the table, the partial results, and the options' tables of any kernel. */
  static double scratchBytes(CudaDevice gpu, AttentionShape shape, long pages) {
    double rows = (double) shape.batch() * shape.heads() * PageKernel.MOST_QUERIES;
    double splitRows =
        Math.min(
            MOST_SPLITS * rows, (double) BLOCKS_PER_UNIT * gpu.gpu().multiprocessors() * MOST_ROWS);
    double partials = Math.max(rows, splitRows) * (shape.valueDim() + 1) * Float.BYTES;
    return (double) MemoryPool.blockSize((long) partials)
        + 2.0 * (double) pages * ENTRY_BYTES
        + (double) OptionArrays.roundedBytes(2L * (shape.heads() + 1));
  }

  /** Adds up the arrays of the kernel's {@code Shared}, in which K and V take turns. */
  private static int sharedBytes(int rows, int dim, int valueDim) {
    int width = Math.ceilDiv(dim, 8) * 8;
    int valueWidth = Math.ceilDiv(valueDim, 8) * 8;
    int tile = TILE * (Math.max(width, valueWidth) + 4);
    return Float.BYTES * (tile + rows * (width + valueWidth + TILE + 3));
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

  /** Copies in pieces, each of which the device queues without a wait. */
  private static Tensor upload(byte[] bytes, TensorArena arena) {
    Tensor host = Tensor.wrap(MemorySegment.ofArray(bytes), DType.U8, bytes.length);
    Tensor table = arena.allocate(DType.U8, Long.highestOneBit(2L * bytes.length - 1));
    int piece = OptionArrays.UPLOAD_WORDS * Integer.BYTES;
    for (int start = 0; start < bytes.length; start += piece) {
      int count = Math.min(piece, bytes.length - start);
      table.slice(0, start, count).copyFrom(host.slice(0, start, count));
    }
    return table;
  }

  @Override
  public void close() {
    arena.close();
  }
}
