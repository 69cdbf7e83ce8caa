package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.transformer.kernels.Kernels;
import org.jspecify.annotations.Nullable;

/** The final norm, the logits and the loss, one tile at a time to bound the logits' memory. */
record LossHead(ModelContext context, Kernels kernels, RmsNorm norm, ParameterGroup unit) {
  /**
   * Returns the sum of this rank's losses. Given a gradient vector, it also adds the head's
   * gradient to that vector, and overwrites x, {@code [tokens, hidden]}, with x's gradient.
   */
  double run(
      Tensor x,
      Tensor targets,
      Tensor weights,
      @Nullable Tensor gradient,
      ShardedTransformer.Observer observer) {
    int vocabulary = context.config().vocabulary();
    Parameter scale = unit.get(ParameterGroup.FINAL_NORM);
    Parameter matrix = unit.parameters().getFirst();
    var linear = new Linear(matrix.in(weights), null);
    boolean trainsOnGpu = gradient != null && context.device() instanceof CudaDevice;
    try (var arena = TensorArena.on(context.device())) {
      Tensor losses = arena.allocate(DType.F32, context.tokens());
      TokenTile.forEach(
          context.device(),
          context.tokens(),
          context.passOptions().lossTile(context.config(), trainsOnGpu),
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
