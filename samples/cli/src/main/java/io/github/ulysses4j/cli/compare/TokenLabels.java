package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.List;

/**
 * Makes and reads tensors {@code [1, tokens, heads, DIM]} in which each row holds its own token,
 * head and source rank, and a weight of 1. Dividing by the weight recovers the label from a sum or
 * a mean of equal rows.
 */
final class TokenLabels {
  static final int DIM = 4;

  record Label(int token, int head, int sourceRank) {}

  private TokenLabels() {}

  /** Returns a rank's shard under the layout, with each row labelled. */
  static Tensor shard(TokenLayout layout, int rank, int heads, int sourceRank, TensorArena arena) {
    int tokens = (int) layout.localLength(rank);
    float[] values = new float[tokens * heads * DIM];
    for (int row = 0; row < tokens * heads; row++) {
      float[] label = {(float) layout.position(rank, row / heads), row % heads, sourceRank, 1};
      System.arraycopy(label, 0, values, row * DIM, DIM);
    }
    return arena
        .allocate(DType.F32, 1, tokens, heads, DIM)
        .copyFrom(Tensor.wrap(values, 1, tokens, heads, DIM));
  }

  /** Returns the labels of a tensor's rows. Rows of zeros are skipped. */
  static List<Label> read(Tensor tensor) {
    float[] values = tensor.toFloatArray();
    var labels = new ArrayList<Label>();
    for (int at = 0; at < values.length; at += DIM) {
      float weight = values[at + 3];
      if (weight != 0) {
        labels.add(
            new Label(
                Math.round(values[at] / weight),
                Math.round(values[at + 1] / weight),
                Math.round(values[at + 2] / weight)));
      }
    }
    return labels;
  }
}
