package io.github.ulysses4j.attention.cache;

import io.github.ulysses4j.attention.internal.Int8Rows.Conversion;
import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.attention.internal.PageKernel;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.List;

/**
 * Converts to and from int8 pages. A GPU converts a spilled page through a copy in its own memory.
 */
record Int8Pages(Device device, PageShape shape) {
  /**
   * Quantizes each run of tokens into its page, which already holds the positions before the run.
   */
  void write(List<Page> pages, List<Page> runs) {
    PageKernel kernel = PagedAttention.kernelOf(device);
    var inPlace = new ArrayList<Conversion>();
    for (int i = 0; i < runs.size(); i++) {
      Page run = runs.get(i);
      Page whole = pages.get(i);
      Page filled = whole.within(whole.start(), run.end());
      if (isOnDevice(whole)) {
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

  /** Dequantizes into each floating-point page from the int8 page at the same index. */
  void read(List<Page> plain, List<Page> pages) {
    PageKernel kernel = PagedAttention.kernelOf(device);
    var inPlace = new ArrayList<Conversion>();
    for (int i = 0; i < pages.size(); i++) {
      Page page = pages.get(i);
      if (isOnDevice(page)) {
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

  private boolean isOnDevice(Page page) {
    return !(device instanceof CudaDevice) || page.k().device() == device;
  }
}
