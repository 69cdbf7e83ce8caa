package io.github.ulysses4j.collectives.transport;

import io.github.ulysses4j.memory.Tensor;
import java.util.List;

/**
 * One view to send to a peer or to receive from it. The peer is a rank of the call's group.
 *
 * @param auxiliary whether the meter counts it as auxiliary bytes, and not as payload
 */
public record Transfer(int peer, Tensor view, boolean auxiliary) {

  static List<Tensor> viewsFor(int peer, List<Transfer> transfers) {
    return transfers.stream().filter(each -> each.peer() == peer).map(Transfer::view).toList();
  }

  public Transfer withView(Tensor other) {
    return new Transfer(peer, other, auxiliary);
  }
}
