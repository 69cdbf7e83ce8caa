package io.github.ulysses4j.attention.cpu;

import io.github.ulysses4j.memory.internal.RowProducts;
import io.github.ulysses4j.memory.internal.Workspace;
import java.util.Arrays;

/**
 * Products with the rows of one int8 page, each {@code center + step * code}. The grids go on the
 * vector, once for the block, so the codes are still multiplied where they lie.
 */
final class GridProducts {
  private final RowProducts codes;
  private final float[] centers;
  private final float[] steps;
  private final int[] places;
  private final int vector;

  GridProducts(RowProducts codes, int dim, Workspace workspace) {
    this.codes = codes;
    centers = new float[dim];
    steps = new float[dim];
    places = new int[dim];
    Arrays.setAll(places, codes::placeOf);
    vector = workspace.reserve(codes.floats());
  }

  void choose(Int8Memory page, long batchRow, int head) {
    page.readGrids(centers, steps, batchRow, head);
  }

  /** As {@link RowProducts#dots}, for so many results. */
  void dots(float[] w, int into, int count, int x) {
    Arrays.fill(w, vector, vector + codes.floats(), 0);
    float withCenters = 0;
    for (int d = 0; d < places.length; d++) {
      float element = w[x + places[d]];
      w[vector + places[d]] = element * steps[d];
      withCenters += element * centers[d];
    }
    codes.dots(w, into, vector);
    for (int i = into; i < into + count; i++) {
      w[i] += withCenters;
    }
  }

  /** As {@link RowProducts#addWeighted}, for a count of weights that is a multiple of 4. */
  void addWeighted(float[] w, int sum, int weights, int count) {
    Arrays.fill(w, vector, vector + codes.floats(), 0);
    codes.addWeighted(w, vector, weights);
    float total = 0;
    for (int i = weights; i < weights + count; i += 4) {
      total += (w[i] + w[i + 1]) + (w[i + 2] + w[i + 3]);
    }
    for (int d = 0; d < places.length; d++) {
      w[sum + places[d]] += centers[d] * total + steps[d] * w[vector + places[d]];
    }
  }
}
