package io.github.ulysses4j.collectives.launch;

import io.github.ulysses4j.bindings.mpi.MpiComm;
import io.github.ulysses4j.bindings.mpi.MpiRequests;
import io.github.ulysses4j.collectives.transport.link.PolledLink;
import java.lang.foreign.MemorySegment;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;

/** A link made of the messages with one tag of an MPI communicator. Its world ends it. */
final class MpiLink implements PolledLink {
  /**
   * Serialises all MPI calls, since the program may have initialised MPI without
   * MPI_THREAD_MULTIPLE. It also guards {@link #halted}.
   */
  private static final Object CALLS = new Object();

  /**
   * Set once a receive has been abandoned. Any later MPI call could complete that receive, and
   * write to memory that has been freed.
   */
  private static boolean halted;

  private final int rank;
  private final int size;
  private final int tag;
  private final MpiRequests requests;

  /** The link joins the communicator's first {@code size} ranks. */
  MpiLink(MpiComm comm, int size, int tag) {
    this.rank = comm.rank;
    this.size = size;
    this.tag = tag;
    this.requests = comm.newRequests();
  }

  @Override
  public int rank() {
    return rank;
  }

  @Override
  public int size() {
    return size;
  }

  @Override
  public CompletionStage<?> send(int peer, MemorySegment bytes) {
    var sent = new CompletableFuture<Boolean>();
    call(() -> requests.send(peer, tag, bytes, () -> sent.complete(true)));
    return sent;
  }

  @Override
  public CompletionStage<?> receive(int peer, MemorySegment bytes) {
    var received = new CompletableFuture<Boolean>();
    call(() -> requests.receive(peer, tag, bytes, () -> received.complete(true)));
    return received;
  }

  @Override
  public void poll() {
    call(requests::poll);
  }

  @Override
  public void cancel() {
    synchronized (CALLS) {
      halted = true;
    }
  }

  @Override
  public void end() {
    requests.close();
  }

  static boolean isHalted() {
    synchronized (CALLS) {
      return halted;
    }
  }

  private static void call(Runnable call) {
    synchronized (CALLS) {
      if (halted) {
        throw new IllegalStateException(
            "This process has lost a peer, and cannot use MPI again. Restart the job.");
      }
      call.run();
    }
  }
}
