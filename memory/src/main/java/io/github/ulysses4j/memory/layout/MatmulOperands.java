package io.github.ulysses4j.memory.layout;

import io.github.ulysses4j.memory.Tensor;

/**
 * The checked operands of {@code c = alpha·a·b + beta·c}. All three tensors are {@code [batch,
 * rows, columns]} and on one device, and the caller holds them open.
 */
public record MatmulOperands(Tensor c, Tensor a, Tensor b, float alpha, float beta) {
  /** Returns the same product as Cᵀ = Bᵀ·Aᵀ. */
  public MatmulOperands transposed() {
    return new MatmulOperands(c.transpose(1, 2), b.transpose(1, 2), a.transpose(1, 2), alpha, beta);
  }
}
