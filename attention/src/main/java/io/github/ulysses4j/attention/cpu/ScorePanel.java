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
 * Computes one panel of scores: Q Kᵀ, the soft cap, ALiBi and the masks. Both passes use it, and a
 * score has the same bits whether the queries or the keys are the columns.
 */
final class ScorePanel {
  /** The offset of the panel of scores. */
  final int panel;

  /** With a soft cap, a panel of the cap's derivative at each score. */
  final int capDerivatives;

  /**
   * The factor by which the panel's scores must still be multiplied. Without a cap or a bias it is
   * normally the softmax scale, which the exponential applies at no extra cost. Otherwise it is 1.
   */
  final float deferredScale;

  final float scale;
  private final PanelKernels kernels;
  private final TileMask mask;
  private final AttentionOptions options;
  private final int firstHead;
  private final int dim;
  private final boolean biased;

  ScorePanel(AttentionCall call, PanelKernels kernels, TileMask mask, Workspace workspace) {
    this.kernels = kernels;
    this.mask = mask;
    options = call.options();
    firstHead = call.firstHead();
    dim = (int) call.q().size(3);
    scale = options.scale(dim);
    biased = options.hasAlibi() || (!isCapped() && !PanelKernelSelector.canDeferScale(scale));
    deferredScale = biased || isCapped() ? 1 : scale;
    panel = workspace.reserve(TileSizes.panelSize(TILE));
    capDerivatives = workspace.reserve(isCapped() ? TileSizes.panelSize(TILE) : 0);
  }

  boolean isCapped() {
    return options.softcap() != 0;
  }

  /** Computes the scores of some rows of a wide matrix against the panel {@code operand}. */
  void compute(
      float[] w, int wide, int operand, int head, long column, int columns, long row, int rows) {
    for (int r = 0; r < rows; r += GROUP) {
      kernels.multiply(w, panel + r * PANEL, PANEL, wide + r * WIDE, operand, dim, false);
    }
    if (isCapped()) {
      kernels.softcap(w, panel, capDerivatives, rows, scale / options.softcap(), options.softcap());
    }
    if (biased) {
      float slope = options.alibiSlope(firstHead + head);
      float distance = (float) (column + mask.band.diagonal() - row);
      kernels.bias(w, panel, rows, isCapped() ? 1 : scale, slope, distance);
    }
    mask.apply(w, panel, head, column, columns, row, rows);
  }
}
