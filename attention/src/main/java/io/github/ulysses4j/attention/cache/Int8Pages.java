package io.github.ulysses4j.attention.cache;

import io.github.ulysses4j.attention.internal.Int8Rows.Conversion;
import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.attention.internal.PageKernel;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.List;
import java.util.function.LongUnaryOperator;

/**
 * Converts to and from int8 pages. A GPU converts a spilled page through a copy in its own memory.
 *
 * <p>Padding is never converted. A padded batch row's page starts, in effect, at its first real
 * token, so the padding has no part in its scales and grids.
 *
 * @param firstReal gives the position of a batch row's first real token
 */
record Int8Pages(Device device, PageShape shape, LongUnaryOperator firstReal) {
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
        inPlace.addAll(conversions(filled, run));
        continue;
      }
      try (var scratch = TensorArena.on(device)) {
        Page copy = shape.allocate(scratch, whole.tokens()).part(0, filled.tokens(), whole.start());
        if (run.start() > whole.start()) {
          device.copyAll(copy.tensors(), filled.tensors());
        }
        kernel.quantize(conversions(copy, run));
        device.copyAll(filled.tensors(), copy.tensors());
      }
    }
    kernel.quantize(inPlace);
  }

  /** Dequantizes into each floating-point page from the int8 page of the same positions. */
  void read(List<Page> plain, List<Page> pages) {
    PageKernel kernel = PagedAttention.kernelOf(device);
    var inPlace = new ArrayList<Conversion>();
    for (int i = 0; i < pages.size(); i++) {
      Page page = pages.get(i);
      if (isOnDevice(page)) {
        inPlace.addAll(conversions(page, plain.get(i)));
        continue;
      }
      try (var scratch = TensorArena.on(device)) {
        Page copy = shape.allocate(scratch, page.tokens()).part(0, page.tokens(), page.start());
        device.copyAll(copy.tensors(), page.tensors());
        kernel.dequantize(conversions(copy, plain.get(i)));
      }
    }
    kernel.dequantize(inPlace);
  }

  /** Pairs the real tokens of two pages. Adjacent batch rows with equal padding go together. */
  private List<Conversion> conversions(Page coded, Page plain) {
    var conversions = new ArrayList<Conversion>();
    LongUnaryOperator startOf =
        row -> Math.clamp(firstReal.applyAsLong(row), coded.start(), coded.end());
    long batch = coded.k().size(0);
    for (long first = 0, end = 0; first < batch; first = end) {
      long start = startOf.applyAsLong(first);
      while (end < batch && startOf.applyAsLong(end) == start) {
        end++;
      }
      if (start < coded.end()) {
        Page real = plain.batchRows(first, end - first).within(start, coded.end());
        conversions.addAll(
            coded.batchRows(first, end - first).within(start, coded.end()).conversions(real));
      }
    }
    return conversions;
  }

  private boolean isOnDevice(Page page) {
    return !(device instanceof CudaDevice) || page.k().device() == device;
  }
}
