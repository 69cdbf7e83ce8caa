package io.github.ulysses4j.attention.cpu;

import static io.github.ulysses4j.attention.cpu.kernels.TileSizes.TILE;
import static io.github.ulysses4j.memory.cpu.Panels.GROUP;
import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static io.github.ulysses4j.memory.cpu.Panels.WIDE;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.cpu.kernels.PanelKernelSelector;
import io.github.ulysses4j.attention.cpu.kernels.PanelKernels;
import io.github.ulysses4j.attention.cpu.kernels.TileSizes;
import io.github.ulysses4j.memory.cpu.Workspace;

/**
 * Computes one panel of scores: the product, the cap, ALiBi and the masks. Both passes use it, and
 * get the same bits for a score whichever side lies along the columns.
 */
final class ScorePanel {
  /** The panel of scores. */
  final int panel;

  /** With a soft cap, a panel of its derivative. */
  final int capSlopes;

  /**
   * What a stored score must still be multiplied by. Plain attention leaves the scale to the
   * exponential, which has a multiplication to spare.
   */
  final float unit;

  final float scale;
  private final PanelKernels kernels;
  private final TileMask masks;
  private final AttentionOptions options;
  private final int firstHead;
  private final int dim;
  private final boolean biased;

  ScorePanel(AttentionCall call, PanelKernels kernels, TileMask masks, Workspace workspace) {
    this.kernels = kernels;
    this.masks = masks;
    options = call.options();
    firstHead = call.firstHead();
    dim = (int) call.q().size(3);
    scale = options.scale(dim);
    biased = options.hasAlibi() || (!isCapped() && !PanelKernelSelector.canDeferScale(scale));
    unit = biased || isCapped() ? 1 : scale;
    panel = workspace.reserve(TileSizes.panelSize(TILE));
    capSlopes = workspace.reserve(isCapped() ? TileSizes.panelSize(TILE) : 0);
  }

  boolean isCapped() {
    return options.softcap() != 0;
  }

  /** Computes the scores of {@code rows} rows of a wide matrix against a panel's columns. */
  void compute(
      float[] w,
      int wide,
      int columnPanel,
      int head,
      long column,
      int columns,
      long row,
      int rows) {
    for (int r = 0; r < rows; r += GROUP) {
      kernels.multiply(w, panel + r * PANEL, PANEL, wide + r * WIDE, columnPanel, dim, false);
    }
    if (isCapped()) {
      kernels.softcap(w, panel, capSlopes, rows, scale / options.softcap(), options.softcap());
    }
    if (biased) {
      float slope = options.alibiSlope(firstHead + head);
      float distance = (float) (column + masks.band().diagonal() - row);
      kernels.bias(w, panel, rows, isCapped() ? 1 : scale, slope, distance);
    }
    masks.hide(w, panel, head, column, columns, row, rows);
  }
}
