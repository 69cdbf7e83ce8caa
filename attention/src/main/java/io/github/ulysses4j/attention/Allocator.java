package io.github.ulysses4j.attention;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;

/** Where tensors come from: an arena, or a counter when a step is only being measured. */
interface Allocator {
  Tensor allocate(DType dtype, long... shape);
}
