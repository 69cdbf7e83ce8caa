package io.github.ulysses4j.collectives.transport;

import io.github.ulysses4j.memory.Tensor;
import java.util.List;

/**
 * One view to send to a peer or to receive from it. The peer is a rank of the call's group.
 *
 * @param auxiliary whether the meter counts it as auxiliary bytes, and not as payload
 * @param message what travels: the view itself, unless the transport has packed it behind a label
 */
public record Transfer(int peer, Tensor view, boolean auxiliary, Tensor message) {
  public Transfer(int peer, Tensor view, boolean auxiliary) {
    this(peer, view, auxiliary, view);
  }

  static List<Tensor> viewsFor(int peer, List<Transfer> transfers) {
    return transfers.stream().filter(each -> each.peer() == peer).map(Transfer::view).toList();
  }

  public Transfer withMessage(Tensor packed) {
    return new Transfer(peer, view, auxiliary, packed);
  }

  public Transfer withView(Tensor other) {
    return new Transfer(peer, other, auxiliary);
  }
}
