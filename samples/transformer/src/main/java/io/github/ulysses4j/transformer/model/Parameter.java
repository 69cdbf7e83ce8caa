package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.memory.Tensor;

/**
 * One of the model's named tensors, and its place in its {@link ParameterGroup}'s vector.
 *
 * @param name its name in a Hugging Face folder
 * @param rows a matrix's rows, or 0 for a vector
 */
public record Parameter(String name, long start, long rows, long columns) {
  /** Returns {@code [rows, columns]}, or {@code [columns]}. */
  public long[] shape() {
    return rows == 0 ? new long[] {columns} : new long[] {rows, columns};
  }

  /** Returns the number of elements. */
  public long size() {
    return Math.max(rows, 1) * columns;
  }

  /** Returns where the next parameter starts. */
  public long end() {
    return start + size();
  }

  /** Returns this parameter as a view of its group's flat vector. */
  public Tensor in(Tensor vector) {
    return vector.slice(0, start, size()).reshape(shape());
  }
}
