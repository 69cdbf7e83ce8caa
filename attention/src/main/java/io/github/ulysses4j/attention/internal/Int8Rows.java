package io.github.ulysses4j.attention.internal;

import io.github.ulysses4j.memory.Tensor;

/**
 * The keys or the values of an int8 page. An element is {@code scale * (center + step * code)}.
 *
 * <p>A row's scale is its root mean square, which evens out large and small tokens and which a
 * rotary embedding does not change, times a power of two. That factor is 1 unless rows with and
 * without a large channel share the page; it then brings their other channels to like sizes. Each
 * channel has a grid of its own, a center and a step, that spans what the page holds in it. A row
 * of zeros has the scale 0, and one that is not finite has NaN; neither affects a grid.
 *
 * <p>When a later row falls outside a grid, the grid grows, and the earlier rows are rounded to it
 * again.
 *
 * @param codes u8 that holds signed bytes, {@code [batch, tokens, kvHeads, dim]}
 * @param scales bf16 {@code [batch, kvHeads, tokens]}
 * @param grids f32 {@code [batch, 2, kvHeads, dim]}: the centers, and then the steps
 */
public record Int8Rows(Tensor codes, Tensor scales, Tensor grids) {
  /** The largest magnitude of a code. */
  public static final int LARGEST_CODE = 127;

  /**
   * The least factor by which a step grows. The errors of all a row's roundings then add up to at
   * most three times that of the last one.
   */
  public static final float GROWTH = 1.5f;

  /**
   * Rows to convert, in either direction.
   *
   * @param plain the last of the coded tokens, or all of them, in a floating-point type
   */
  public record Conversion(Int8Rows coded, Tensor plain) {
    /** Returns how many of the coded tokens come before the plain ones. */
    public int earlier() {
      return Math.toIntExact(coded.codes.size(1) - plain.size(1));
    }
  }
}
