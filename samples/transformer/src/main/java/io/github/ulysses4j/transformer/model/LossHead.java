package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.transformer.kernels.Kernels;
import org.jspecify.annotations.Nullable;

/** The final norm, the logits and the loss, a tile at a time, so that logits never exist whole. */
record LossHead(ModelContext setup, Kernels kernels, RmsNorm norm, ParameterGroup unit) {
  /**
   * Returns the sum of this rank's losses. Given a gradient vector, it also adds to that, and turns
   * x into the sum's gradient.
   */
  double run(
      Tensor x,
      Tensor targets,
      Tensor weights,
      @Nullable Tensor gradient,
      ShardedTransformer.Observer observer) {
    int vocabulary = setup.config().vocabulary();
    Parameter scale = unit.get(ParameterGroup.FINAL_NORM);
    Parameter matrix = unit.parameters().getFirst();
    var linear = new Linear(matrix.in(weights), null);
    try (var arena = TensorArena.on(setup.device())) {
      Tensor losses = arena.allocate(DType.F32, setup.tokens());
      TokenTile.forEach(
          setup.device(),
          setup.tokens(),
          setup.passOptions().lossTile(setup.config()),
          tile -> {
            Tensor h = tile.of(x);
            Tensor normed = norm.forward(tile, h, scale.in(weights));
            Tensor logits = linear.forward(tile.allocate(DType.F32, vocabulary), normed);
            observer.logits(tile.start(), logits);
            Tensor dlogits = h.dtype() == DType.F32 ? logits : tile.allocate(h.dtype(), vocabulary);
            kernels.crossEntropy(tile.of(losses), dlogits, logits, tile.of(targets));
            if (gradient != null) {
              new Linear(matrix.in(gradient), null).accumulate(dlogits, normed);
              Tensor dnormed = linear.backward(normed, dlogits);
              h.copyFrom(norm.backward(tile, dnormed, h, scale.in(weights), scale.in(gradient)));
            }
          });
      double sum = 0;
      for (float loss : losses.toFloatArray()) {
        sum += loss;
      }
      return sum;
    }
  }
}
