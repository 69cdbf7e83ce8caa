package io.github.ulysses4j.attention.cpu.scores;

import static io.github.ulysses4j.attention.cpu.kernels.TileSizes.TILE;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.cpu.kernels.PanelKernelSelector;
import io.github.ulysses4j.attention.cpu.kernels.PanelKernels;
import io.github.ulysses4j.attention.cpu.kernels.TileSizes;
import io.github.ulysses4j.attention.cpu.kernels.WideTile;
import io.github.ulysses4j.attention.mask.DenseTerm;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.cpu.Workspace;
import org.jspecify.annotations.Nullable;

/**
 * Computes one panel of scores: Q Kᵀ, the soft cap, ALiBi, the bias and the masks. Both passes use
 * it, and a score has the same bits whether the queries or the keys are the columns.
 */
public final class ScorePanel {
  /** The offset of the panel of scores. */
  public final int panel;

  /** With a soft cap, a panel of the cap's derivative at each score. */
  public final int capDerivatives;

  /**
   * The factor by which the panel's scores must still be multiplied. If nothing caps them or adds
   * to them, it is normally the softmax scale, which the exponential applies at no extra cost.
   * Otherwise it is 1.
   */
  public final float deferredScale;

  public final float scale;
  public final TileMask mask;

  private final PanelKernels kernels;
  private final AttentionOptions options;
  private final int firstHead;
  private final @Nullable TermPanels bias;

  /** Whether ALiBi's kernel runs. With slopes of 0 it serves to apply the scale. */
  private final boolean runsAlibi;

  public ScorePanel(ScoreMatrix matrix, PanelKernels kernels, Workspace workspace) {
    this.kernels = kernels;
    options = matrix.call().options();
    firstHead = matrix.call().firstHead();
    scale = options.scale((int) matrix.call().q().size(3));
    runsAlibi = PanelKernelSelector.runsAlibi(options);
    panel = workspace.reserve(TileSizes.panelSize(TILE));
    capDerivatives = workspace.reserve(isCapped() ? TileSizes.panelSize(TILE) : 0);
    mask = new TileMask(matrix, kernels, workspace);
    Tensor terms = options.bias().orElse(null);
    bias = terms == null ? null : new TermPanels(matrix, new DenseTerm(terms), kernels, workspace);
    deferredScale = runsAlibi || isCapped() || bias != null ? 1 : scale;
  }

  public boolean isCapped() {
    return options.softcap() != 0;
  }

  /** Starts a strip, and returns whether it may have any visible score. */
  public boolean begin(ScoreStrip strip) {
    if (bias != null) {
      bias.begin(strip);
    }
    return mask.begin(strip);
  }

  /**
   * Computes the scores of the rows that the mask's last trim left, against the panel {@code
   * operand}. They start at this row of the tile.
   */
  public void compute(
      float[] w, WideTile tile, int tileRow, int operand, int head, long column, int columns) {
    long row = mask.start();
    int rows = (int) (mask.end() - row);
    tile.multiply(w, panel, tileRow, rows, operand);
    float pendingScale = scale;
    if (isCapped()) {
      kernels.softcap(w, panel, capDerivatives, rows, scale / options.softcap(), options.softcap());
      pendingScale = 1;
    }
    if (runsAlibi) {
      float slope = options.alibiSlope(firstHead + head);
      kernels.alibi(w, panel, rows, pendingScale, slope, (float) (column + mask.diagonal() - row));
      pendingScale = 1;
    }
    if (bias != null) {
      bias.add(w, panel, pendingScale, head, column, columns, row, rows);
    }
    mask.apply(w, panel, head, column, columns, row, rows);
  }
}
