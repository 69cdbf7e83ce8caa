package io.github.ulysses4j.collectives;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.List;

/**
 * One rank's program for one call: its rounds and local work in order, and the memory that they
 * need. The calling thread builds it, then hands it to the thread that runs and closes it.
 */
final class Operation implements AutoCloseable {
  /** What a fingerprint is metered as, for each peer: a 64-bit hash. */
  private static final long FINGERPRINT_BYTES = Long.BYTES;

  private final Transport transport;
  private final TensorArena scratch;
  private final List<Tensor.Lease> leases = new ArrayList<>();
  private final List<Runnable> steps = new ArrayList<>();
  private long bytes;
  private long auxiliaryBytes;

  Operation(Transport transport, Device device) {
    this.transport = transport;
    this.scratch = TensorArena.on(device);
  }

  int rank() {
    return transport.rank();
  }

  int size() {
    return transport.size();
  }

  long bytes() {
    return bytes;
  }

  long auxiliaryBytes() {
    return auxiliaryBytes;
  }

  /** Returns the same elements as a tensor that is open until this operation is closed. */
  Tensor hold(Tensor tensor) {
    Tensor.Lease lease = tensor.retain();
    leases.add(lease);
    return lease.tensor();
  }

  Tensor allocate(DType dtype, long... shape) {
    return scratch.allocate(dtype, shape);
  }

  /** Appends a round, and holds its views. */
  void transfer(Round.Kind kind, String call, Transfers transfers) {
    var round = new Round(kind, call, held(transfers.sends()), held(transfers.receives()));
    steps.add(() -> transport.transfer(round));
    if (kind == Round.Kind.COLLECTIVE) {
      auxiliaryBytes += FINGERPRINT_BYTES * (size() - 1);
    }
    for (Transfer send : round.sends()) {
      long sent = send.peer() == rank() ? 0 : send.view().byteSize();
      if (send.auxiliary()) {
        auxiliaryBytes += sent;
      } else {
        bytes += sent;
      }
    }
  }

  /** Appends local work, on tensors that this operation holds or has allocated. */
  void compute(Runnable work) {
    steps.add(work);
  }

  void run() {
    steps.forEach(Runnable::run);
  }

  @Override
  public void close() {
    steps.clear();
    leases.forEach(Tensor.Lease::close);
    leases.clear();
    scratch.close();
  }

  private List<Transfer> held(List<Transfer> transfers) {
    return transfers.stream()
        .map(each -> new Transfer(each.peer(), hold(each.view()), each.auxiliary()))
        .toList();
  }
}
