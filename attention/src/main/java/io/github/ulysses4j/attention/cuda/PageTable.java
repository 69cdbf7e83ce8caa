package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.attention.internal.PageIndex;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The block table of a decode kernel: the structs {@code Page} of decode/params.cuh, in device
 * memory. Each page is cut into tiles, and the tiles of all pages are numbered consecutively. A
 * launch passes the first page by value, so a single page needs no upload.
 */
final class PageTable implements AutoCloseable {
  private static final int PAGE_BYTES = 160;

  private final PageIndex pages;
  private final int tileKeys;
  private final long[] tilesBefore;
  private final TensorArena arena;
  private final @Nullable Tensor table;

  /**
   * The pages' tensors that another stream or the host may also use. Each launch must declare them,
   * since the order of this stream does not protect them.
   */
  private final List<Tensor> sharedTensors;

  /** The tiles from {@code first} up to {@code end}. */
  record Tiles(long first, long end) {
    long count() {
      return end - first;
    }
  }

  PageTable(CudaDevice gpu, PageIndex pages, int tileKeys) {
    this.pages = pages;
    this.tileKeys = tileKeys;
    tilesBefore = new long[size() + 1];
    for (int i = 0; i < size(); i++) {
      tilesBefore[i + 1] = tilesBefore[i] + Math.ceilDiv(pages.pages().get(i).tokens(), tileKeys);
    }
    sharedTensors =
        pages.pages().stream()
            .flatMap(page -> page.tensors().stream())
            .filter(tensor -> tensor.device() != gpu || gpu.communication() == gpu)
            .toList();
    arena = TensorArena.on(gpu);
    try {
      table = size() == 1 ? null : upload(gpu);
    } catch (RuntimeException e) {
      arena.close();
      throw e;
    }
  }

  /** Returns an upper bound on the pool memory of a table. */
  static double bytes(long pages) {
    return 2.0 * (double) pages * PAGE_BYTES;
  }

  int size() {
    return pages.pages().size();
  }

  /** Returns the tiles that hold a position from {@code start} up to {@code end}. */
  Tiles tilesWithin(long start, long end) {
    long first = pages.countBefore(start);
    long last = pages.countBefore(end) - 1;
    return last < first ? new Tiles(0, 0) : new Tiles(tileOf(first), tileOf(last) + 1);
  }

  private long tileOf(long token) {
    int page = pages.pageOf(token);
    return tilesBefore[page] + (token - pages.firstOf(page)) / tileKeys;
  }

  /** Writes the fields {@code first_page} and {@code pages} of a launch's parameters. */
  void writeTo(KernelStruct params) {
    write(params, 0);
    params.pointer(table).uses(sharedTensors);
  }

  private void write(KernelStruct struct, int index) {
    Page page = pages.pages().get(index);
    boolean int8 = page.scales() != null;
    struct.rows(page.k()).rows(page.v()).rows(int8 ? page.int8Keys().scales() : null);
    struct.pointer(int8 ? page.int8Values().scales() : null).rows(page.grids());
    struct.fields.putLong(page.start()).putLong(page.tokens());
    struct.ints(tilesBefore[index], tilesBefore[index + 1]);
  }

  /** The size is rounded up to a power of two, so that a growing table reuses pool blocks. */
  private Tensor upload(CudaDevice gpu) {
    var struct = new KernelStruct(gpu, Math.multiplyExact(PAGE_BYTES, size()));
    for (int i = 0; i < size(); i++) {
      write(struct, i);
    }
    long room = Long.highestOneBit(2L * struct.fields.capacity() - 1);
    return upload(struct, arena.allocate(DType.U8, room));
  }

  /** Copies an array of structs to the start of a vector of bytes, and returns that vector. */
  static Tensor upload(KernelStruct structs, Tensor into) {
    byte[] bytes = structs.fields.array();
    Tensor host = Tensor.wrap(MemorySegment.ofArray(bytes), DType.U8, bytes.length);
    OptionArrays.copyWithoutWaiting(into, host);
    return into;
  }

  @Override
  public void close() {
    arena.close();
  }
}
