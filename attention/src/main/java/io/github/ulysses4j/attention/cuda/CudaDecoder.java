package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Padding;
import io.github.ulysses4j.attention.cuda.LoadedKernels.Kernel;
import io.github.ulysses4j.attention.internal.DecodeCalls;
import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.attention.internal.PageIndex;
import io.github.ulysses4j.attention.internal.PageKernel;
import io.github.ulysses4j.attention.internal.Queries;
import io.github.ulysses4j.attention.mask.Band;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.stream.Stream;

/**
 * Flash-decoding over a fixed list of pages. It divides a call among the blocks of a {@link
 * DecodeFamily}'s kernel, and writes the struct {@code DecodeParams} of decode/params.cuh.
 *
 * <p>A row is one query of one query head. A block takes some rows of one KV head, and one split of
 * the keys. With several splits, a second launch merges their results.
 */
final class CudaDecoder implements PageKernel.Decoder {
  private static final int PARAMS_BYTES = 448;
  private static final int LANES = 32;

  private final CudaDevice gpu;
  private final DecodeCalls calls;
  private final Page firstPage;
  private final DecodeFamily family;
  private final PageTable table;
  private final boolean aligned;
  private final boolean valuesInKeys;

  CudaDecoder(CudaDevice gpu, PageIndex pages) {
    this.gpu = gpu;
    calls = new DecodeCalls(gpu.gpu().multiprocessors());
    firstPage = pages.pages().getFirst();
    family = DecodeFamily.of(firstPage.k().dtype(), firstPage.k().size(3), firstPage.v().size(3));
    aligned =
        pages.pages().stream()
            .flatMap(page -> Stream.of(page.k(), page.v()))
            .allMatch(rows -> AttentionParams.isAligned(gpu, rows));
    valuesInKeys = pages.pages().stream().allMatch(Page::hasValuesInKeys);
    table = new PageTable(gpu, pages, family.shape().keys());
  }

  /** Loads the kernels now, so that a later call does not wait for that. */
  static void prepare(CudaDevice gpu, DecodeFamily family) {
    var _ = family.load(gpu);
    var _ = mergeKernel(gpu);
  }

  private static Kernel mergeKernel(CudaDevice gpu) {
    return LoadedKernels.get(gpu, "attention_merge_splits", "merge_splits");
  }

  @Override
  public void forward(Queries queries, AttentionOutput into) {
    // No call can hold pages, so the queries stand in for K and V.
    Tensor q = queries.q();
    int endHead = queries.firstHead() + (int) q.size(2);
    AttentionCall call =
        AttentionCall.of(q, q, q, queries.options().withPadding(Padding.none()))
            .withHeads(queries.firstHead(), endHead, endHead);
    forward(queries, call, into);
  }

  /** As {@link #forward(Queries, AttentionOutput)}, with the {@link OptionArrays} of a call. */
  void forward(Queries queries, AttentionCall call, AttentionOutput into) {
    Tensor q = queries.q();
    AttentionOptions options = queries.options();
    Band band = queries.visible().band();
    int dim = (int) q.size(3);
    long valueDim = into.out().size(3);
    long kvHeads = firstPage.k().size(2);
    long group = queries.group();
    Kernel kernel = family.load(gpu);
    Kernel merge = mergeKernel(gpu);

    int warpRows = family.warpRows();
    int warps = kernel.shape().queries() / warpRows;
    long rowWarps = powerOfTwo(Math.ceilDiv(q.size(1) * group, warpRows), warps);
    long rowBlocks = Math.ceilDiv(q.size(1) * group, rowWarps * warpRows);
    long blocksPerSplit = kvHeads * rowBlocks;
    long rowsPerSplit = q.size(1) * q.size(2);
    // All blocks run at once, since a second wave would leave SMs idle.
    long mostSplits =
        Math.min(
            family.blocksAtOnce(gpu) / blocksPerSplit, calls.partialRows(valueDim) / rowsPerSplit);
    var splits = new DecodeSplits(table, queries.visible(), q.size(0), mostSplits);
    long partialRows = splits.parts() * rowsPerSplit;
    long mergeLanes = powerOfTwo(Math.ceilDiv(splits.most(), merge.shape().keys()), LANES);
    long columns = DecodeCalls.paddedDim(valueDim);

    try (var scratch = TensorArena.on(gpu)) {
      var arrays = new OptionArrays(call, scratch);
      var struct = new KernelStruct(gpu, PARAMS_BYTES);
      table.writeTo(struct);
      splits.writeTo(struct, gpu, scratch);
      struct.rows(q).rows(into.out()).rows(into.lse());
      if (partialRows == 0) {
        struct.pointer(null).pointer(null);
      } else {
        Tensor partials = scratch.allocate(DType.F32, calls.partialBytes(valueDim) / Float.BYTES);
        struct.pointer(partials).pointer(partials.slice(0, partialRows * columns, 2 * partialRows));
      }
      struct.pointer(arrays.slopes).pointer(arrays.sinks);
      struct.fields.putLong(band.lowest()).putLong(band.highest()).putLong(band.diagonal());
      struct.ints(table.size(), q.size(0), q.size(1), kvHeads, group, dim, valueDim);
      struct.ints(rowWarps, rowBlocks, mergeLanes);
      struct.ints(CudaRowOps.codeOf(q.dtype()), CudaRowOps.codeOf(into.out().dtype()));
      struct.ints(aligned ? 1 : 0, valuesInKeys ? 1 : 0);
      struct.fields.putFloat(options.scale(dim)).putFloat(options.softcap());

      struct.launch(kernel, blocksPerSplit * splits.count());
      if (partialRows > 0) {
        long quads = into.lse().elementCount() * columns / 4;
        struct.launch(merge, Math.ceilDiv(quads * mergeLanes, merge.shape().threads()));
      }
    }
  }

  /** Rounds a positive number up to a power of two, but not above {@code most}. */
  private static long powerOfTwo(long number, int most) {
    return Math.min(most, Long.highestOneBit(2 * number - 1));
  }

  @Override
  public void close() {
    table.close();
  }
}
