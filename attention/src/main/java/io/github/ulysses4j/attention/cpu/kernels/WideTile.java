package io.github.ulysses4j.attention.cpu.kernels;

import static io.github.ulysses4j.memory.cpu.Panels.GROUP;
import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static io.github.ulysses4j.memory.cpu.Panels.WIDE;
import static io.github.ulysses4j.memory.cpu.Panels.WIDEST;

import io.github.ulysses4j.memory.cpu.Workspace;
import java.util.Arrays;

/**
 * Some tokens of one head, as rows in the workspace. Up to a head dim of 256 they are one wide
 * matrix. A larger head dim is cut into slices, each a wide matrix of its own, because a longer row
 * stride would slow every other call.
 */
public final class WideTile {
  /** A multiple of {@code GROUP} and of {@code PANEL}, so that no kernel writes past a slice. */
  private static final int SLICE = 192;

  public final int dim;

  private final PanelKernels kernels;
  private final int offset;
  private final int sliceWidth;
  private final int sliceSize;

  /** Reserves a tile of this many rows. */
  public WideTile(int rows, int dim, PanelKernels kernels, Workspace workspace) {
    this.dim = dim;
    this.kernels = kernels;
    sliceWidth = sliceWidth(dim);
    sliceSize = (rows + GROUP) * WIDE;
    offset = workspace.reserve(Math.ceilDiv(dim, sliceWidth) * sliceSize);
  }

  /** Returns the terms that {@link #multiply} sums by themselves, before it adds those sums. */
  public static int sliceWidth(int dim) {
    return dim <= WIDEST ? WIDEST : SLICE;
  }

  /** Returns the offset of an element. */
  public int at(int row, int d) {
    return offset + d / sliceWidth * sliceSize + row * WIDE + d % sliceWidth;
  }

  private int widthFrom(int first) {
    return Math.min(sliceWidth, dim - first);
  }

  /** Copies tokens into the first rows. */
  public void pack(float[] w, HeadRows tokens, long start, int count) {
    tokens.prefetch(start, count);
    for (int first = 0, wide = offset; first < dim; first += sliceWidth, wide += sliceSize) {
      tokens.packWide(w, wide, start, count, first, widthFrom(first));
    }
  }

  /** Writes the first rows to their tokens. */
  public void unpack(float[] w, HeadRows tokens, long start, int count) {
    for (int first = 0, wide = offset; first < dim; first += sliceWidth, wide += sliceSize) {
      tokens.unpackWide(w, wide, start, count, first, widthFrom(first));
    }
  }

  /** Sets some rows to 0, up to a whole number of panels. */
  public void clear(float[] w, int from, int to) {
    for (int first = 0, wide = offset; first < dim; first += sliceWidth, wide += sliceSize) {
      int width = TileSizes.panels(widthFrom(first)) * PANEL;
      for (int row = from; row < to; row++) {
        Arrays.fill(w, wide + row * WIDE, wide + row * WIDE + width, 0);
      }
    }
  }

  /** Writes the product of some rows and the panel {@code operand} to the panel {@code into}. */
  public void multiply(float[] w, int into, int row, int rows, int operand) {
    for (int first = 0, wide = offset; first < dim; first += sliceWidth, wide += sliceSize) {
      int a = wide + row * WIDE;
      int b = operand + first * PANEL;
      int depth = widthFrom(first);
      for (int r = 0; r < rows; r += GROUP) {
        kernels.multiply(w, into + r * PANEL, PANEL, a + r * WIDE, b, depth, first > 0);
      }
    }
  }

  /** Rescales the panel {@code sums}, and adds the transpose of some rows times {@code weights}. */
  public void addWeighted(float[] w, int sums, int rescale, int row, int rows, int weights) {
    for (int first = 0, wide = offset; first < dim; first += sliceWidth, wide += sliceSize) {
      int a = wide + row * WIDE;
      int c = sums + first * PANEL;
      int width = widthFrom(first);
      for (int d = 0; d < width; d += GROUP) {
        kernels.multiplyTransposed(w, c + d * PANEL, rescale, a + d, weights, rows);
      }
    }
  }

  /** Transposes the first {@code PANEL} rows into a panel. */
  public void toPanel(float[] w, int panel) {
    for (int first = 0, wide = offset; first < dim; first += sliceWidth, wide += sliceSize) {
      kernels.toPanel(w, panel + first * PANEL, wide, widthFrom(first));
    }
  }

  /** The reverse of {@link #toPanel}, times a factor. It may overwrite the panel. */
  public void fromPanel(float[] w, int panel, float factor) {
    for (int first = 0, wide = offset; first < dim; first += sliceWidth, wide += sliceSize) {
      kernels.toWide(w, wide, panel + first * PANEL, widthFrom(first), factor);
    }
  }

  /** Adds the first rows of another tile, times a factor. */
  public void addScaled(float[] w, WideTile source, int rows, float factor) {
    for (int first = 0; first < dim; first += sliceWidth) {
      kernels.addScaled(w, at(0, first), source.at(0, first), rows, widthFrom(first), factor);
    }
  }

  public void divide(float[] w, int row, float divisor) {
    for (int first = 0, wide = offset; first < dim; first += sliceWidth, wide += sliceSize) {
      kernels.divide(w, wide + row * WIDE, widthFrom(first), divisor);
    }
  }
}
