package io.github.ulysses4j.collectives;

import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;

/**
 * The sends and receives of one call. The k-th view sent to a peer lands in that peer's k-th
 * receive from this rank. The two must have equal shapes and types; their strides are free. Empty
 * views are matched like any other.
 *
 * <p>This is a mutable builder, for one thread at a time, and it owns no tensors. A call copies the
 * lists, so the builder may be changed or used again at once.
 */
public final class Transfers {
  private final List<Transfer> sends = new ArrayList<>();
  private final List<Transfer> receives = new ArrayList<>();

  /** Starts with nothing to send or receive. */
  public Transfers() {}

  /** Adds a view to send, and returns this. */
  public Transfers send(int peer, Tensor view) {
    return add(sends, peer, view, false);
  }

  /** As {@link #send}, but metered as {@link Meter#auxiliaryBytesSent} and not as payload. */
  public Transfers sendAuxiliary(int peer, Tensor view) {
    return add(sends, peer, view, true);
  }

  /** Adds a view to receive into, and returns this. */
  public Transfers receive(int peer, Tensor view) {
    return add(receives, peer, view, false);
  }

  List<Transfer> sends() {
    return sends;
  }

  List<Transfer> receives() {
    return receives;
  }

  private Transfers add(List<Transfer> list, int peer, Tensor view, boolean auxiliary) {
    list.add(new Transfer(peer, Objects.requireNonNull(view, "view"), auxiliary));
    return this;
  }
}
