package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.internal.DecodeCalls;
import io.github.ulysses4j.attention.internal.Int8Rows.Conversion;
import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.attention.internal.PageIndex;
import io.github.ulysses4j.attention.internal.PageKernel;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.MemoryPool;
import io.github.ulysses4j.memory.internal.MemoryInternals;
import java.util.List;

/**
 * Flash-decoding and int8 quantization of KV cache pages on a GPU. The kernels can also read pages
 * in pinned host memory, without a copy.
 */
public record CudaPageKernel(CudaDevice gpu) implements PageKernel {
  @Override
  public void prepare(AttentionShape shape, long tokens, boolean int8) {
    CudaRowOps.prepare(gpu);
    CudaDecoder.prepare(gpu, DecodeFamily.of(shape, int8));
    // Int8 pages that must be copied to the GPU are decoded in the shape's own type.
    CudaDecoder.prepare(gpu, DecodeFamily.of(shape, false));
  }

  /** With many queries, several blocks read each key. A pinned page should cross the bus once. */
  @Override
  public int mostQueries(List<Page> pages) {
    return pages.stream().allMatch(page -> page.k().device() instanceof CudaDevice)
        ? DecodeCalls.MOST_QUERIES
        : PageKernel.super.mostQueries(pages);
  }

  /**
   * Counts the block table, the splits' table and results, and the {@link OptionArrays} of any
   * kernel.
   */
  @Override
  public double scratchBytes(AttentionShape shape, long pages) {
    long partials = new DecodeCalls(gpu.gpu().multiprocessors()).partialBytes(shape.valueDim());
    return (double) MemoryPool.blockSize(partials)
        + PageTable.bytes(pages)
        + (double) DecodeSplits.tableBytes(shape.batch())
        + (double) OptionArrays.bytesWithLeadingPadding(shape.batch(), shape.heads());
  }

  @Override
  public boolean reads(Page page) {
    return MemoryInternals.INTERNALS.canAddress(gpu, page.k());
  }

  @Override
  public Decoder over(PageIndex pages) {
    return new CudaDecoder(gpu, pages);
  }

  @Override
  public void quantize(List<Conversion> conversions) {
    CudaRowOps.quantize(gpu, conversions);
  }

  @Override
  public void dequantize(List<Conversion> conversions) {
    CudaRowOps.dequantize(gpu, conversions);
  }
}
