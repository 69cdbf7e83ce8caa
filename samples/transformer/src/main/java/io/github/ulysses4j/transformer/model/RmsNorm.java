package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.transformer.kernels.Kernels;

/** RMSNorm on a tile. The weight's width decides whether it covers a row or each head. */
record RmsNorm(Kernels kernels, float eps) {
  /** Returns the result in the tile's arena. */
  Tensor forward(TokenTile tile, Tensor x, Tensor weight) {
    Tensor y = tile.allocate(x.dtype(), x.size(1));
    kernels.rmsNorm(y, x, weight, eps);
    return y;
  }

  /** Turns dy into dx and returns it, and adds to dweight. */
  Tensor backward(TokenTile tile, Tensor dy, Tensor x, Tensor weight, Tensor dweight) {
    Tensor terms = tile.allocate(x.dtype(), x.size(1));
    kernels.rmsNormBackward(dy, terms, x, weight, eps);
    Linear.addRows(dweight, terms.reshape(terms.elementCount() / weight.size(0), weight.size(0)));
    tile.release(terms);
    return dy;
  }
}
