package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.memory.Tensor;

/** Where a model's parameters come from. Any thread may use it. */
public interface WeightSource {
  /** Fills a vector with a parameter's elements, in row-major order from element {@code from}. */
  void read(Parameter parameter, long from, Tensor into);

  /** Fills a vector with part of a group's flat vector, starting at element {@code from}. */
  default void read(ParameterGroup unit, long from, Tensor into) {
    for (Parameter parameter : unit.parameters()) {
      long start = Math.max(from, parameter.start());
      long end = Math.min(from + into.size(0), parameter.end());
      if (start < end) {
        read(parameter, start - parameter.start(), into.slice(0, start - from, end - start));
      }
    }
  }
}
