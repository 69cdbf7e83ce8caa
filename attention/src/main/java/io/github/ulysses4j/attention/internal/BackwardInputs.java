package io.github.ulysses4j.attention.internal;

import io.github.ulysses4j.memory.Tensor;
import java.util.function.UnaryOperator;

/**
 * What a backward pass needs for each query, beside Q, K and V.
 *
 * @param dout the output's gradient, {@code [batch, seq, heads, valueDim]}
 * @param lse the final log-sum-exp, {@code [batch, heads, seq]}
 * @param delta {@code rowsum(dout * out)}, {@code [batch, heads, seq]}
 */
public record BackwardInputs(Tensor dout, Tensor lse, Tensor delta) {
  public BackwardInputs map(UnaryOperator<Tensor> function) {
    return new BackwardInputs(function.apply(dout), function.apply(lse), function.apply(delta));
  }

  public Tensor[] tensors() {
    return new Tensor[] {dout, lse, delta};
  }
}
