package io.github.ulysses4j.collectives;

import io.github.ulysses4j.collectives.transport.TransferList;
import io.github.ulysses4j.memory.Tensor;

/**
 * The sends and receives of one call. The k-th view sent to a peer lands in that peer's k-th
 * receive from this rank. The two must have equal shapes and types; their strides are free. Empty
 * views are matched like any other.
 *
 * <p>This is a mutable builder, for one thread at a time, and it owns no tensors. A call copies the
 * lists, so the builder may be changed or used again at once.
 */
public final class Transfers {
  static {
    TransferList.setAccessor(transfers -> transfers.list);
  }

  final TransferList list = new TransferList();

  /** Starts with nothing to send or receive. */
  public Transfers() {}

  /** Adds a view to send, and returns this. */
  public Transfers send(int peer, Tensor view) {
    list.send(peer, view);
    return this;
  }

  /** Adds a view to receive into, and returns this. */
  public Transfers receive(int peer, Tensor view) {
    list.receive(peer, view);
    return this;
  }
}
