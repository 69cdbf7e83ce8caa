package io.github.ulysses4j.attention.cache;

import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.MemoryPool;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The sizes of one rank's pages. In memory a page is {@code [batch, kvHeads, tokens, dim]}, since
 * decoding reads one head at a time.
 *
 * @param latent whether the pages are {@linkplain Page#latent() latent}
 */
public record PageShape(AttentionShape shape, int kvHeads, boolean int8, boolean latent) {
  /** Allocates one page, at position 0. */
  Page allocate(TensorArena arena, long tokens) {
    long batch = shape.batch();
    return page(
        arena.allocate(stored(), batch, kvHeads, tokens, shape.dim()),
        latent ? null : arena.allocate(stored(), batch, kvHeads, tokens, shape.valueDim()),
        int8 ? arena.allocate(DType.BF16, sides(), batch, kvHeads, tokens) : null,
        int8 ? arena.allocate(DType.F32, batch, 2, kvHeads, channels()) : null);
  }

  /** Allocates several pages as views of shared tensors. */
  List<Page> allocate(TensorArena arena, long tokens, long count) {
    long batch = shape.batch();
    Tensor k = arena.allocate(stored(), count, batch, kvHeads, tokens, shape.dim());
    Tensor v = arena.allocate(stored(), count, batch, kvHeads, tokens, storedValueDim());
    Tensor scales = arena.allocate(DType.BF16, count, int8 ? sides() : 0, batch, kvHeads, tokens);
    Tensor grids = arena.allocate(DType.F32, count, batch, int8 ? 2 : 0, kvHeads, channels());
    var pages = new ArrayList<Page>();
    for (long i = 0; i < count; i++) {
      pages.add(
          page(
              k.select(0, i),
              latent ? null : v.select(0, i),
              int8 ? scales.select(0, i) : null,
              int8 ? grids.select(0, i) : null));
    }
    return pages;
  }

  private Page page(Tensor k, @Nullable Tensor v, @Nullable Tensor scales, @Nullable Tensor grids) {
    return v == null
        ? Page.latent(k.transpose(1, 2), shape.valueDim(), scales, grids)
        : new Page(k.transpose(1, 2), v.transpose(1, 2), scales, grids, 0, false);
  }

  /** Returns the pool bytes of a page that is allocated alone, up to {@code Long.MAX_VALUE}. */
  public long bytes(long tokens) {
    double heads = (double) shape.batch() * kvHeads;
    double rows = heads * (double) tokens;
    double grids = int8 ? heads * 2 * channels() * Float.BYTES : 0;
    double bytes = (double) MemoryPool.blockSize((long) grids);
    for (int ofRow :
        new int[] {
          shape.dim() * stored().byteSize(),
          storedValueDim() * stored().byteSize(),
          int8 ? sides() * DType.BF16.byteSize() : 0
        }) {
      bytes += (double) MemoryPool.blockSize((long) (rows * ofRow));
    }
    return (long) bytes;
  }

  /** Returns the same shape without int8 quantization. */
  PageShape unquantized() {
    return new PageShape(shape, kvHeads, false, latent);
  }

  private int channels() {
    return shape.dim() + storedValueDim();
  }

  private int storedValueDim() {
    return latent ? 0 : shape.valueDim();
  }

  private int sides() {
    return latent ? 1 : 2;
  }

  private DType stored() {
    return int8 ? DType.U8 : shape.dtype();
  }
}
