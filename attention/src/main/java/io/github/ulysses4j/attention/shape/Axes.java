package io.github.ulysses4j.attention.shape;

import io.github.ulysses4j.memory.Tensor;

/**
 * Finds the axes of attention's two kinds of tensor. Q, K, V, the output and their gradients are
 * {@code [batch, seq, heads, dim]}. A <i>row statistic</i>, such as the log-sum-exp, has one number
 * for each query and head, and is {@code [batch, heads, seq]}.
 */
public final class Axes {
  private Axes() {}

  public static boolean isRowStatistic(Tensor tensor) {
    return tensor.axes() == 3;
  }

  public static int seq(Tensor tensor) {
    return isRowStatistic(tensor) ? 2 : 1;
  }

  public static int heads(Tensor tensor) {
    return isRowStatistic(tensor) ? 1 : 2;
  }

  /** Returns a tensor's shape with another number of tokens. */
  public static long[] withTokens(Tensor tensor, long tokens) {
    long[] shape = tensor.shape();
    shape[seq(tensor)] = tokens;
    return shape;
  }
}
