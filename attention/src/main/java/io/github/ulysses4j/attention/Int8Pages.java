package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.internal.Int8Rows.Conversion;
import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.attention.internal.PageKernel;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.List;

/** Converts to and from int8 pages. A GPU works on a copy of a spilled one, a page at a time. */
record Int8Pages(Device device, PageShape shape) {
  /** Adds each run of plain tokens to its page, which has all the positions before that run. */
  void write(List<Page> pages, List<Page> runs) {
    PageKernel kernel = PagedAttention.kernelOf(device);
    var inPlace = new ArrayList<Conversion>();
    for (int i = 0; i < runs.size(); i++) {
      Page run = runs.get(i);
      Page whole = pages.get(i);
      Page filled = whole.within(whole.start(), run.end());
      if (isInReach(whole)) {
        inPlace.addAll(filled.conversions(run));
        continue;
      }
      try (var scratch = TensorArena.on(device)) {
        Page copy = shape.allocate(scratch, whole.tokens()).part(0, filled.tokens(), 0);
        if (run.start() > whole.start()) {
          device.copyAll(copy.tensors(), filled.tensors());
        }
        kernel.quantize(copy.conversions(run));
        device.copyAll(filled.tensors(), copy.tensors());
      }
    }
    kernel.quantize(inPlace);
  }

  /** Fills each plain page from the int8 page at the same index. */
  void read(List<Page> plain, List<Page> pages) {
    PageKernel kernel = PagedAttention.kernelOf(device);
    var inPlace = new ArrayList<Conversion>();
    for (int i = 0; i < pages.size(); i++) {
      Page page = pages.get(i);
      if (isInReach(page)) {
        inPlace.addAll(page.conversions(plain.get(i)));
        continue;
      }
      try (var scratch = TensorArena.on(device)) {
        Page copy = shape.allocate(scratch, page.tokens());
        device.copyAll(copy.tensors(), page.tensors());
        kernel.dequantize(copy.conversions(plain.get(i)));
      }
    }
    kernel.dequantize(inPlace);
  }

  private boolean isInReach(Page page) {
    return !(device instanceof CudaDevice) || page.k().device() == device;
  }
}
