package io.github.ulysses4j.attention.internal;

import io.github.ulysses4j.attention.internal.Int8Rows.Conversion;
import io.github.ulysses4j.memory.Tensor;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * A page of the KV cache: keys and values at consecutive positions, each {@code [batch, tokens,
 * kvHeads, dim]}. Only an int8 page has scales and grids, which {@link Int8Rows} explains.
 *
 * @param scales {@code [2, batch, kvHeads, tokens]}: the keys' scales, and then the values'
 * @param grids {@code [batch, 2, kvHeads, dim + valueDim]}
 * @param start the position of the first token
 */
public record Page(
    Tensor k, Tensor v, @Nullable Tensor scales, @Nullable Tensor grids, long start) {
  /** Makes a page of a floating-point type. */
  public Page(Tensor k, Tensor v, long start) {
    this(k, v, null, null, start);
  }

  public long tokens() {
    return k.size(1);
  }

  public long end() {
    return start + tokens();
  }

  /** Returns a view of the tokens at the positions {@code [from, to)}, which may be empty. */
  public Page within(long from, long to) {
    long first = Math.clamp(from, start, end());
    long count = Math.clamp(to, first, end()) - first;
    return count == tokens() ? this : part(first - start, count, first);
  }

  /** Returns a view of {@code count} tokens from an index, renumbered from {@code position}. */
  public Page part(long index, long count, long position) {
    return new Page(
        k.slice(1, index, count),
        v.slice(1, index, count),
        scales == null ? null : scales.slice(3, index, count),
        grids,
        position);
  }

  public List<Tensor> tensors() {
    return scales == null || grids == null ? List.of(k, v) : List.of(k, v, scales, grids);
  }

  public Int8Rows int8Keys() {
    return int8Rows(k, 0, 0);
  }

  public Int8Rows int8Values() {
    return int8Rows(v, 1, k.size(3));
  }

  /** Pairs this int8 page's keys and values with those of a floating-point page. */
  public List<Conversion> conversions(Page plain) {
    return List.of(new Conversion(int8Keys(), plain.k), new Conversion(int8Values(), plain.v));
  }

  private Int8Rows int8Rows(Tensor codes, int side, long firstChannel) {
    return new Int8Rows(
        codes,
        Objects.requireNonNull(scales).select(0, side),
        Objects.requireNonNull(grids).slice(3, firstChannel, codes.size(3)));
  }
}
