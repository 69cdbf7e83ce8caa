package io.github.ulysses4j.attention.internal;

import io.github.ulysses4j.memory.Tensor;

/**
 * The keys or the values of an int8 page. An element is {@code scale * (center + step * code)}.
 *
 * <p>Each row (one token of one head) has a <i>scale</i>: its root mean square times a power of
 * two. The root mean square evens out large and small tokens, and RoPE does not change it. The
 * power of two is 1, unless the page has rows both with and without an outlier channel. It then
 * brings the ordinary channels of both kinds of row to similar magnitudes.
 *
 * <p>Each channel has a <i>grid</i>: a center and a step that span the channel's values in this
 * page. When a later row falls outside a grid, the grid grows, and the earlier rows are
 * requantized. A row of zeros has the scale 0, and a row that is not finite has NaN; neither
 * affects a grid.
 *
 * @param codes u8 that holds signed bytes, {@code [batch, tokens, kvHeads, dim]}
 * @param scales bf16 {@code [batch, kvHeads, tokens]}
 * @param grids f32 {@code [batch, 2, kvHeads, dim]}: the centers, and then the steps
 */
public record Int8Rows(Tensor codes, Tensor scales, Tensor grids) {
  /** The largest magnitude of a code. */
  public static final int LARGEST_CODE = 127;

  /**
   * A step that grows is multiplied by at least this. However often a row is requantized, its
   * rounding errors then add up to at most three times that of the last rounding.
   */
  public static final float GROWTH = 1.5f;

  /**
   * Rows to quantize or dequantize.
   *
   * @param plain the floating-point form of the last tokens of {@code coded}, or of all of them
   */
  public record Conversion(Int8Rows coded, Tensor plain) {
    /** Returns how many of the coded tokens come before the plain ones. */
    public int earlier() {
      return Math.toIntExact(coded.codes.size(1) - plain.size(1));
    }
  }
}
