package io.github.ulysses4j.attention.cpu.kernels;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import java.lang.foreign.MemorySegment;

/**
 * Loads rows into the processor's cache by reading one byte of each cache line. The rows are too
 * far apart for the hardware prefetcher. A copy would wait for each miss in turn, whereas the
 * misses of these reads overlap. An instance is for one thread.
 */
public final class RowPrefetcher {
  private static final int CACHE_LINE = 64;

  private final MemorySegment memory;

  @SuppressWarnings("UnusedVariable") // storing the sum keeps the reads alive
  private int fetched;

  public RowPrefetcher(MemorySegment memory) {
    this.memory = memory;
  }

  /** Loads {@code count} rows. The other arguments are in bytes. */
  public void load(long first, long stride, int count, int bytes) {
    int sum = 0;
    int last = bytes - 1;
    // Read four lines of a row together, since they share a DRAM page and a TLB entry.
    for (int a = 0; a <= last; a += 4 * CACHE_LINE) {
      int b = Math.min(a + CACHE_LINE, last);
      int c = Math.min(b + CACHE_LINE, last);
      int d = Math.min(c + CACHE_LINE, last);
      for (int i = 0; i < count; i++) {
        long at = first + i * stride;
        sum += memory.get(JAVA_BYTE, at + a) + memory.get(JAVA_BYTE, at + b);
        sum += memory.get(JAVA_BYTE, at + c) + memory.get(JAVA_BYTE, at + d);
      }
    }
    fetched = sum;
  }
}
