package io.github.ulysses4j.attention.cpu.kernels;

import static io.github.ulysses4j.attention.cpu.kernels.TileSizes.TILE;
import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static io.github.ulysses4j.memory.cpu.Panels.WIDE;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.mask.DenseTerm;
import io.github.ulysses4j.memory.Workers;
import io.github.ulysses4j.memory.cpu.Panels;
import io.github.ulysses4j.memory.cpu.VectorWarmup;
import io.github.ulysses4j.memory.cpu.VectorWarmup.Kernel;
import java.util.ArrayList;
import java.util.List;

/**
 * Chooses the scalar or the vector kernels for a call. It lists the vector kernels that the call's
 * options need, each with the exercise by which {@link VectorWarmup} gets it compiled.
 */
public final class PanelKernelSelector {
  private static final PanelKernels SCALAR = new ScalarKernels();
  private static final PanelKernels FASTEST = Panels.HAS_VECTORS ? new VectorKernels() : SCALAR;

  private static final int SECOND_PANEL = TileSizes.panelSize(TILE);
  private static final int ROW = 2 * SECOND_PANEL;
  private static final int WIDE_MATRIX = VectorWarmup.FLOATS / 2;
  private static final int[] WORDS = new int[2 * PanelKernels.HIGH_HALVES];

  private static final List<Kernel> SOFTMAX =
      List.of(
          new Kernel(TILE * 6, (w, _) -> FASTEST.columnMaxima(w, ROW, 0, TILE)),
          new Kernel(TILE * 32, (w, _) -> FASTEST.exponentiate(w, ROW + PANEL, 0, TILE, ROW, 0)),
          new Kernel(
              TILE * 40,
              (w, _) ->
                  FASTEST.softmaxGradient(w, 0, SECOND_PANEL, WIDE_MATRIX, TILE, ROW, ROW, 0)),
          new Kernel(TILE * 10, (w, _) -> FASTEST.addScaled(w, 0, WIDE_MATRIX, TILE, PANEL, 0)),
          new Kernel(TILE * 24, (w, _) -> FASTEST.divide(w, 0, TILE * PANEL, 1)));
  private static final Kernel SOFTCAP =
      new Kernel(TILE * 48, (w, _) -> FASTEST.softcap(w, 0, ROW + TILE, TILE, 0, 0));
  private static final Kernel ALIBI =
      new Kernel(TILE * 12, (w, _) -> FASTEST.alibi(w, 0, TILE, 0, 0, 0));
  private static final List<Kernel> DENSE_TERMS =
      List.of(
          new Kernel(
              TILE * 8, (w, _) -> FASTEST.scaleAndAdd(w, 0, PANEL, 0, WIDE_MATRIX, WIDE, TILE)),
          new Kernel(TILE * 20, (w, odd) -> FASTEST.transpose(w, 0, WIDE_MATRIX, TILE, odd, 0)),
          new Kernel(TILE * 10, (w, _) -> FASTEST.scaleAndAddPairs(w, 0, 0, WIDE_MATRIX, TILE)),
          new Kernel(
              TILE * 14, (w, _) -> FASTEST.hideByFlags(w, WIDE_MATRIX + ROW, WIDE_MATRIX, TILE)));
  private static final Kernel DROPOUT =
      new Kernel(TILE * 28, (w, _) -> FASTEST.dropoutFactors(w, 0, TILE, WORDS, 0, PANEL, 1, 1));
  private static final Kernel SCALE =
      new Kernel(TILE * 8, (w, _) -> FASTEST.scale(w, 0, SECOND_PANEL, TILE));

  private PanelKernelSelector() {}

  /** Returns the kernels for a call of about this size, after a JIT warm-up if that will pay. */
  public static PanelKernels kernelsFor(double flops, AttentionOptions options, Workers workers) {
    var needed = new ArrayList<>(VectorWarmup.GEMM_KERNELS);
    needed.addAll(SOFTMAX);
    if (options.softcap() != 0) {
      needed.add(SOFTCAP);
    }
    if (runsAlibi(options)) {
      needed.add(ALIBI);
    }
    if (options.mask().isPresent() || options.bias().isPresent()) {
      needed.addAll(DENSE_TERMS);
    }
    if (options.dropout() != 0) {
      needed.add(DROPOUT);
    }
    if (options.softcap() != 0 || options.dropout() != 0) {
      needed.add(SCALE);
    }
    return VectorWarmup.isReady(needed, flops, workers) ? FASTEST : SCALAR;
  }

  /**
   * Returns whether the scores need {@link PanelKernels#alibi}: for ALiBi itself, or to apply a
   * softmax scale that neither the soft cap, the bias nor the exponential can apply.
   */
  public static boolean runsAlibi(AttentionOptions options) {
    return options.hasAlibi()
        || (options.softcap() == 0 && options.bias().isEmpty() && !canDeferScale(options));
  }

  /**
   * Returns whether the softmax scale can be applied as late as the exponential. Multiplying by it
   * must then keep the order of the scores and keep −∞ at −∞, and no mask may add numbers to them.
   */
  private static boolean canDeferScale(AttentionOptions options) {
    float scale = options.scale(1);
    return scale > 1e-30f
        && scale < 1e30f
        && options.mask().map(mask -> new DenseTerm(mask).isFlags()).orElse(true);
  }
}
