package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.memory.Tensor;

/** The order of the axes in a file. The library's is {@code [batch, seq, heads, dim]}. */
public record FileLayout(Order order, boolean hasBatch) {
  public enum Order {
    BSHD,
    BHSD;

    Order other() {
      return this == BSHD ? BHSD : BSHD;
    }
  }

  /** Returns a view of a file's tensor in the library's order. */
  Tensor toLibrary(Tensor stored) {
    return swap(hasBatch ? stored : stored.unsqueeze(0));
  }

  /** Returns a view of the library's tensor in the file's order. */
  Tensor toFile(Tensor rows) {
    return dropBatch(swap(rows));
  }

  /** Returns a view without the batch axis, if the file has none. */
  Tensor dropBatch(Tensor tensor) {
    return hasBatch ? tensor : tensor.select(0, 0);
  }

  /** Returns the sequence axis of a file's q, k, v or out. */
  int sequenceAxis() {
    return (hasBatch ? 1 : 0) + (order == Order.BSHD ? 0 : 1);
  }

  private Tensor swap(Tensor rows) {
    return order == Order.BSHD ? rows : rows.transpose(1, 2);
  }

  @Override
  public String toString() {
    return (hasBatch ? "[batch, " : "[")
        + (order == Order.BSHD ? "seq, heads, dim]" : "heads, seq, dim]");
  }
}
