package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.memory.Matmul;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import org.jspecify.annotations.Nullable;

/**
 * y = x·Wᵀ + b, on a tile. W is {@code [outputs, inputs]}. A second instance, whose tensors are
 * views of the gradient vector, accumulates dW and db.
 */
record Linear(Tensor weight, @Nullable Tensor bias) {
  /** Fuses the adjacent projections from {@code first} to {@code last} into one matrix. */
  static Linear in(ParameterGroup unit, Tensor vector, String first, String last) {
    Parameter top = unit.get(first + ".weight");
    long size = unit.get(last + ".weight").end() - top.start();
    long outputs = size / top.columns();
    return new Linear(
        vector.slice(0, top.start(), size).reshape(outputs, top.columns()),
        unit.find(first + ".bias")
            .map(bias -> vector.slice(0, bias.start(), outputs))
            .orElse(null));
  }

  long outputs() {
    return weight.size(0);
  }

  /** Overwrites and returns y. */
  Tensor forward(Tensor y, Tensor x) {
    return apply(y, x, 0);
  }

  /** Adds to y, and returns it. */
  Tensor addTo(Tensor y, Tensor x) {
    return apply(y, x, 1);
  }

  private Tensor apply(Tensor y, Tensor x, float kept) {
    if (bias == null) {
      return Matmul.multiply(y, x, weight.transpose(0, 1), 1, kept);
    }
    try (var arena = TensorArena.on(x.device())) {
      Tensor ones = arena.allocate(x.dtype(), x.size(0), 1).fill(1);
      Matmul.multiply(y, ones, bias.unsqueeze(0), 1, kept);
    }
    return Matmul.multiply(y, x, weight.transpose(0, 1), 1, 1);
  }

  /** Overwrites and returns dx. */
  Tensor backward(Tensor dx, Tensor dy) {
    return Matmul.multiply(dx, dy, weight);
  }

  /** On the instance that views the gradients: adds one tile's dW and db. */
  void accumulate(Tensor dy, Tensor x) {
    Matmul.multiply(weight, dy.transpose(0, 1), x, 1, 1);
    if (bias != null) {
      addRows(bias, dy);
    }
  }

  /** Adds every row of a matrix to an f32 vector. */
  static void addRows(Tensor sum, Tensor rows) {
    try (var arena = TensorArena.on(rows.device())) {
      Tensor ones = arena.allocate(rows.dtype(), 1, rows.size(0)).fill(1);
      Matmul.multiply(sum.unsqueeze(0), ones, rows, 1, 1);
    }
  }
}
