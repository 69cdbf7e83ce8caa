package io.github.ulysses4j.attention.cpu;

import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.cpu.decode.FlashDecoder;
import io.github.ulysses4j.attention.cpu.decode.Int8Coder;
import io.github.ulysses4j.attention.internal.Int8Rows.Conversion;
import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.attention.internal.PageIndex;
import io.github.ulysses4j.attention.internal.PageKernel;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.cpu.ElementPacking;
import io.github.ulysses4j.memory.cpu.GemvKernels;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.LongConsumer;
import java.util.function.Supplier;
import java.util.stream.LongStream;

/** The KV cache's kernels on the CPU: flash-decoding, and conversion to and from int8. */
public record CpuPageKernel(Device device) implements PageKernel {
  /** A smaller conversion runs on the caller's thread, since waking another would take longer. */
  private static final int LEAST_PARALLEL_ELEMENTS = 1 << 14;

  /** The decoding steps that are assumed in deciding whether a JIT warm-up will pay. */
  private static final int EXPECTED_STEPS = 256;

  @Override
  public void prepare(AttentionShape shape, long tokens, boolean int8) {
    double rows = (double) shape.batch() * shape.heads() * EXPECTED_STEPS;
    double flops = 2 * rows * (double) tokens * (shape.dim() + shape.valueDim());
    ElementPacking packing = ElementPacking.of(int8 ? DType.U8 : shape.dtype());
    var _ = GemvKernels.choose(packing, flops, device.workers());
  }

  @Override
  public boolean reads(Page page) {
    return true;
  }

  @Override
  public Decoder over(PageIndex pages) {
    return new FlashDecoder(device, pages);
  }

  @Override
  public void quantize(List<Conversion> conversions) {
    forEachHead(conversions, Int8Coder::quantize);
  }

  @Override
  public void dequantize(List<Conversion> conversions) {
    forEachHead(conversions, Int8Coder::dequantize);
  }

  private void forEachHead(List<Conversion> conversions, Consumer<Int8Coder> work) {
    var coders = new ArrayList<Supplier<Int8Coder>>();
    for (Conversion conversion : conversions) {
      long heads = conversion.plain().size(2);
      LongStream.range(0, conversion.plain().size(0) * heads)
          .forEach(i -> coders.add(() -> new Int8Coder(conversion, i / heads, (int) (i % heads))));
    }
    LongConsumer item = index -> work.accept(coders.get((int) index).get());
    long items = coders.size();
    if (conversions.stream().mapToLong(each -> each.plain().elementCount()).sum()
        < LEAST_PARALLEL_ELEMENTS) {
      LongStream.range(0, items).forEach(item);
    } else {
      device.workers().forEach(items, _ -> item);
    }
  }
}
