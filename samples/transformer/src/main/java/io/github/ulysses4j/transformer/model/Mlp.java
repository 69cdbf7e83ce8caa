package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.transformer.kernels.Kernels;
import org.jspecify.annotations.Nullable;

/** The second half of a layer, on a tile: h + down(silu(gate(n)) · up(n)), where n = norm(h). */
record Mlp(Kernels kernels, RmsNorm norm) {
  /** Adds the MLP's output to h, {@code [tile, hidden]}, and keeps nothing. */
  void forward(TokenTile tile, Tensor h, LayerWeights w) {
    forward(tile, h, tile.allocate(h.dtype(), w.gateUp().outputs()), w);
  }

  /** Adds to h, and leaves gate and up in {@code gateUp}, {@code [tile, 2 * inner]}. */
  void forward(TokenTile tile, Tensor h, Tensor gateUp, LayerWeights w) {
    Tensor normed = norm.forward(tile, h, w.mlpNorm());
    w.gateUp().forward(gateUp, normed);
    tile.release(normed);
    Tensor inner = tile.allocate(h.dtype(), gateUp.size(1) / 2); // [tile, inner]
    kernels.swiglu(inner, gateUp);
    w.down().addTo(h, inner);
  }

  /**
   * Turns {@code dh} from the output's gradient into that of h, and adds to {@code dw}.
   *
   * @param kept gate and up from the forward pass, which it overwrites; or null to recompute them
   */
  void backward(
      TokenTile tile, Tensor dh, Tensor h, @Nullable Tensor kept, LayerWeights w, LayerWeights dw) {
    long width = w.gateUp().outputs();
    Tensor normed = norm.forward(tile, h, w.mlpNorm());
    Tensor gateUp =
        kept != null ? kept : w.gateUp().forward(tile.allocate(h.dtype(), width), normed);
    Tensor inner = w.down().backward(tile.allocate(h.dtype(), width / 2), dh);
    kernels.swigluBackward(gateUp, inner); // gateUp is now its gradient; inner, the activation
    dw.down().accumulate(dh, inner);
    tile.release(inner);
    dw.gateUp().accumulate(gateUp, normed);
    Tensor dnormed = w.gateUp().backward(normed, gateUp);
    dh.add(norm.backward(tile, dnormed, h, w.mlpNorm(), dw.mlpNorm()));
  }
}
