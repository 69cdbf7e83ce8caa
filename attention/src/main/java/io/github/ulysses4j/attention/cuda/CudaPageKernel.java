package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.internal.Int8Rows.Conversion;
import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.attention.internal.PageIndex;
import io.github.ulysses4j.attention.internal.PageKernel;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.internal.MemoryInternals;
import java.util.List;

/** Decoding and int8 pages on a GPU, which also reads page-locked host memory in place. */
public record CudaPageKernel(CudaDevice gpu) implements PageKernel {
  @Override
  public void prepare(AttentionShape shape, long tokens, boolean int8) {
    LoadedKernels.of(gpu).rowKernel(gpu, "quantize_rows");
    LoadedKernels.of(gpu).decodeKernel(gpu, CudaDecoder.SPLITS);
  }

  @Override
  public double scratchBytes(AttentionShape shape, long pages) {
    return CudaDecoder.scratchBytes(gpu, shape, pages);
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
    conversions.forEach(conversion -> CudaRowOps.quantize(gpu, conversion));
  }

  @Override
  public void dequantize(List<Conversion> conversions) {
    conversions.forEach(conversion -> CudaRowOps.dequantize(gpu, conversion));
  }
}
