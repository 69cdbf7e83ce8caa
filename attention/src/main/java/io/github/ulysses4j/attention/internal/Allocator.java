package io.github.ulysses4j.attention.internal;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;

/** Where tensors come from: an arena, or a counter in a dry run. */
public interface Allocator {
  Tensor allocate(DType dtype, long... shape);
}
