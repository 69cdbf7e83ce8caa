package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.internal.Int8Rows.Conversion;
import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.attention.internal.PageIndex;
import io.github.ulysses4j.attention.internal.PageKernel;
import io.github.ulysses4j.memory.CudaDevice;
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
    CudaDecoder.prepare(gpu);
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
    CudaRowOps.quantize(gpu, conversions);
  }

  @Override
  public void dequantize(List<Conversion> conversions) {
    CudaRowOps.dequantize(gpu, conversions);
  }
}
