package io.github.ulysses4j.attention.cpu;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.attention.internal.PageIndex;
import io.github.ulysses4j.attention.internal.PageKernel;
import io.github.ulysses4j.attention.internal.Queries;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.internal.RowFormat;
import io.github.ulysses4j.memory.internal.RowKernels;
import io.github.ulysses4j.memory.internal.Siblings;
import java.lang.foreign.MemorySegment;
import java.util.List;

/** Decoding and int8 pages on the CPU. */
public record CpuPageKernel(Device device) implements PageKernel {
  /** Below this, waking another thread takes longer than the call. */
  private static final double SMALL_FLOPS = 1e6;

  /** A warm-up is judged against the work of this many tokens. */
  private static final int EXPECTED_STEPS = 256;

  @Override
  public void prepare(AttentionShape shape, long tokens, boolean int8) {
    double rows = (double) shape.batch() * shape.heads() * EXPECTED_STEPS;
    double flops = 2 * rows * (double) tokens * (shape.dim() + shape.valueDim());
    RowFormat format = RowFormat.of(int8 ? DType.U8 : shape.dtype());
    var _ = RowKernels.choose(format, flops, device.workers());
  }

  @Override
  public boolean reads(Page page) {
    return true;
  }

  @Override
  public Decoder over(PageIndex pages) {
    List<PageMemory> memory = pages.pages().stream().map(PageMemory::of).toList();
    return (queries, into) ->
        decode(new Splits(pages, memory, queries, (int) into.out().size(3)), into);
  }

  private void decode(Splits splits, AttentionOutput into) {
    Queries queries = splits.queries;
    double flops = 2.0 * (double) (queries.q().elementCount() + into.out().elementCount());
    flops *= (double) splits.keys();
    RowFormat format = RowFormat.of(splits.pages.pages().getFirst().k().dtype());
    RowKernels products = RowKernels.choose(format, flops, device.workers());
    // The softmax is a small part of the work, and worth its warm-up only much later.
    PanelKernels softmax = KernelChoice.kernelsFor(flops / 8, queries.options(), device.workers());
    if (flops < SMALL_FLOPS) {
      var worker = new DecodeWorker(splits, products, softmax, () -> {});
      for (int item = 0; item < splits.items(); item++) {
        worker.run(item);
      }
    } else {
      Siblings.MEMORY.forEachInBurst(
          device.workers(),
          splits.items(),
          loop -> {
            var worker = new DecodeWorker(splits, products, softmax, loop);
            return item -> worker.run((int) item);
          });
    }
    splits.merge(into);
  }

  @Override
  public void quantize(Tensor codes, Tensor scales, Tensor rows) {
    Statistics steps = Statistics.of(scales);
    var target = PageMemory.Part.of(codes);
    RowOps.forEachRow(
        rows,
        () -> {
          var source = new Rows(rows);
          byte[] bytes = new byte[source.dim];
          return (batchRow, token, head) -> {
            float step = quantize(bytes, source.at(batchRow, head).read(token));
            steps.set(batchRow, head, token, step);
            long offset = target.indexOf(batchRow, token, head);
            MemorySegment.copy(bytes, 0, target.memory(), JAVA_BYTE, offset, bytes.length);
          };
        });
  }

  private static float quantize(byte[] codes, float[] row) {
    float largest = 0;
    for (int d = 0; d < codes.length; d++) {
      largest = Math.max(largest, Math.abs(row[d]));
    }
    for (int d = 0; d < codes.length; d++) {
      codes[d] = (byte) Math.rint(row[d] / largest * LARGEST_CODE); // 0 / 0 gives the code 0
    }
    return largest / LARGEST_CODE;
  }

  @Override
  public void dequantize(Tensor rows, Tensor codes, Tensor scales) {
    Statistics steps = Statistics.of(scales);
    var source = PageMemory.Part.of(codes);
    RowOps.forEachRow(
        rows,
        () -> {
          var target = new Rows(rows);
          byte[] bytes = new byte[target.dim];
          return (batchRow, token, head) -> {
            long offset = source.indexOf(batchRow, token, head);
            MemorySegment.copy(source.memory(), JAVA_BYTE, offset, bytes, 0, bytes.length);
            float step = steps.get(batchRow, head, token);
            for (int d = 0; d < bytes.length; d++) {
              target.row[d] = bytes[d] * step;
            }
            target.at(batchRow, head).write(token);
          };
        });
  }
}
