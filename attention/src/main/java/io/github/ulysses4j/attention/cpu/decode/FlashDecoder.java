package io.github.ulysses4j.attention.cpu.decode;

import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.cpu.kernels.PanelKernelSelector;
import io.github.ulysses4j.attention.cpu.kernels.PanelKernels;
import io.github.ulysses4j.attention.internal.PageIndex;
import io.github.ulysses4j.attention.internal.PageKernel;
import io.github.ulysses4j.attention.internal.Queries;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.cpu.ElementPacking;
import io.github.ulysses4j.memory.cpu.GemvKernels;
import io.github.ulysses4j.memory.internal.MemoryInternals;
import java.util.List;

/** Flash-decoding: the threads attend to separate splits of the keys, whose results are merged. */
public final class FlashDecoder implements PageKernel.Decoder {
  /** A smaller call runs on the caller's thread, since waking another would take longer. */
  private static final double LEAST_PARALLEL_FLOPS = 1e6;

  private final Device device;
  private final PageIndex pages;
  private final List<PageSegments> segments;

  public FlashDecoder(Device device, PageIndex pages) {
    this.device = device;
    this.pages = pages;
    segments = pages.pages().stream().map(PageSegments::of).toList();
  }

  @Override
  public void forward(Queries queries, AttentionOutput into) {
    var splits = new KvSplits(pages, segments, queries, (int) into.out().size(3));
    double flops = 2.0 * (double) (queries.q().elementCount() + into.out().elementCount());
    flops *= (double) splits.meanKeys;
    ElementPacking packing = ElementPacking.of(pages.pages().getFirst().k().dtype());
    GemvKernels gemv = GemvKernels.choose(packing, flops, device.workers());
    // The softmax is a small part of the work, so it takes more keys to pay for its warm-up.
    PanelKernels softmax =
        PanelKernelSelector.kernelsFor(flops / 8, queries.options(), device.workers());
    if (flops < LEAST_PARALLEL_FLOPS) {
      var worker = new DecodeWorker(splits, gemv, softmax, () -> {});
      for (int item = 0; item < splits.items(); item++) {
        worker.run(item);
      }
    } else {
      MemoryInternals.INTERNALS.forEachInBurst(
          device.workers(),
          splits.items(),
          loop -> {
            var worker = new DecodeWorker(splits, gemv, softmax, loop);
            return item -> worker.run((int) item);
          });
    }
    splits.merge(into);
  }
}
