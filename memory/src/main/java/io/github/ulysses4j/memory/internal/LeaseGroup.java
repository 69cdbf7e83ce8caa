package io.github.ulysses4j.memory.internal;

import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.List;

/** Holds any number of tensors open for the length of one operation. */
public final class LeaseGroup implements AutoCloseable {
  private final List<Tensor.Lease> held = new ArrayList<>();

  /** Returns the same elements as a tensor that is open until this is closed. */
  public Tensor hold(Tensor tensor) {
    return adopt(tensor.retain());
  }

  /** Takes over a lease, and returns its tensor. */
  public Tensor adopt(Tensor.Lease lease) {
    held.add(lease);
    return lease.tensor();
  }

  @Override
  public void close() {
    held.forEach(Tensor.Lease::close);
  }
}
