package io.github.ulysses4j.attention.internal;

import io.github.ulysses4j.attention.internal.Int8Rows.Conversion;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.internal.MemoryInternals;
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
 * @param latent whether the values are stored only as the keys' first channels, as latent attention
 *     allows. Then {@code v} is a view of {@code k}, and there are only the keys' scales and grids
 */
public record Page(
    Tensor k,
    Tensor v,
    @Nullable Tensor scales,
    @Nullable Tensor grids,
    long start,
    boolean latent) {
  /** Makes a page of a floating-point type. */
  public Page(Tensor k, Tensor v, long start) {
    this(k, v, null, null, start, false);
  }

  /** Returns a latent page at position 0. */
  public static Page latent(
      Tensor k, long valueDim, @Nullable Tensor scales, @Nullable Tensor grids) {
    return new Page(k, k.slice(3, 0, valueDim), scales, grids, 0, true);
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
        position,
        latent);
  }

  /** Returns a view of some batch rows. */
  public Page batchRows(long first, long count) {
    return new Page(
        k.slice(0, first, count),
        v.slice(0, first, count),
        scales == null ? null : scales.slice(1, first, count),
        grids == null ? null : grids.slice(0, first, count),
        start,
        latent);
  }

  /** Returns whether the values are a view of the keys' first channels, latent or not. */
  public boolean hasValuesInKeys() {
    return latent
        || (v.size(3) <= k.size(3)
            && MemoryInternals.INTERNALS.areSame(k.slice(3, 0, v.size(3)), v));
  }

  /** Returns the tensors that have memory of their own. */
  public List<Tensor> tensors() {
    if (scales == null || grids == null) {
      return latent ? List.of(k) : List.of(k, v);
    }
    return latent ? List.of(k, scales, grids) : List.of(k, v, scales, grids);
  }

  public Int8Rows int8Keys() {
    return int8Rows(k, 0, 0);
  }

  public Int8Rows int8Values() {
    return latent ? int8Rows(v, 0, 0) : int8Rows(v, 1, k.size(3));
  }

  /** Pairs this int8 page's keys and values with those of a floating-point page. */
  public List<Conversion> conversions(Page plain) {
    var keys = new Conversion(int8Keys(), plain.k);
    return latent ? List.of(keys) : List.of(keys, new Conversion(int8Values(), plain.v));
  }

  private Int8Rows int8Rows(Tensor codes, int side, long firstChannel) {
    return new Int8Rows(
        codes,
        Objects.requireNonNull(scales).select(0, side),
        Objects.requireNonNull(grids).slice(3, firstChannel, codes.size(3)));
  }
}
