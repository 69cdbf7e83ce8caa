package io.github.ulysses4j.bindings.mpi;

import static java.lang.foreign.ValueLayout.JAVA_INT;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * A set of non-blocking sends and receives of bytes. Most MPI libraries make progress only during
 * {@link #poll}. As in C, a segment's memory must stay allocated until its transfer has ended.
 *
 * <p>The creator of a set closes it, before MPI is finalised. Only one thread at a time may use it.
 */
public final class MpiRequests implements AutoCloseable {
  private static final int FIRST_CAPACITY = 64;

  /** Holding the segment keeps the garbage collector from freeing it. */
  private record Pending(MemorySegment bytes, Runnable onEnd) {}

  private final MpiFunctions functions;
  private final long comm;
  private final long handleBytes;

  @SuppressWarnings("MustBeClosedChecker") // close() closes the arena
  private final Arena arena = Arena.ofShared();

  private final MemorySegment endedCount = arena.allocate(JAVA_INT);
  private final List<Pending> pending = new ArrayList<>();
  private MemorySegment requests;
  private MemorySegment indices;

  MpiRequests(MpiFunctions functions, long comm) {
    this.functions = functions;
    this.comm = comm;
    this.handleBytes = functions.abi.handle().byteSize();
    this.requests = arena.allocate(functions.abi.handle(), FIRST_CAPACITY);
    this.indices = arena.allocate(JAVA_INT, FIRST_CAPACITY);
  }

  /** Starts to send a native segment of less than 2 GiB. A later poll runs {@code onEnd}. */
  public void send(int peer, int tag, MemorySegment bytes, Runnable onEnd) {
    start(true, peer, tag, new Pending(bytes, onEnd));
  }

  /** As {@link #send}, but receives into the segment. */
  public void receive(int peer, int tag, MemorySegment bytes, Runnable onEnd) {
    if (bytes.isReadOnly()) {
      throw new IllegalArgumentException("The segment is read-only. Receive into one that is not.");
    }
    start(false, peer, tag, new Pending(bytes, onEnd));
  }

  /**
   * Lets MPI make progress without waiting, and runs the {@code onEnd} action of each finished
   * transfer. An action may start more transfers.
   */
  public void poll() {
    if (pending.isEmpty()) {
      return;
    }
    functions.testSome(pending.size(), requests, endedCount, indices);
    int count = endedCount.get(JAVA_INT, 0);
    if (count <= 0) {
      return;
    }
    int[] ended = indices.asSlice(0, count * JAVA_INT.byteSize()).toArray(JAVA_INT);
    Arrays.sort(ended);
    List<Pending> done = new ArrayList<>(count);
    for (int i = count - 1; i >= 0; i--) {
      done.add(remove(ended[i]));
    }
    done.forEach(each -> each.onEnd().run());
  }

  /** Stops tracking the transfers. MPI may still use the memory of any that have not ended. */
  @Override
  public void close() {
    pending.clear();
    if (arena.scope().isAlive()) {
      arena.close();
    }
  }

  private void start(boolean sending, int peer, int tag, Pending transfer) {
    MemorySegment bytes = transfer.bytes();
    if (!bytes.isNative() || bytes.byteSize() > Integer.MAX_VALUE) {
      throw new IllegalArgumentException(
          "The segment is %s, but MPI takes native memory of less than 2 GiB. Copy it or cut it."
              .formatted(bytes));
    }
    int count = pending.size();
    if (count * handleBytes == requests.byteSize()) {
      requests = arena.allocate(functions.abi.handle(), 2L * count).copyFrom(requests);
      indices = arena.allocate(JAVA_INT, 2L * count);
    }
    functions.start(sending, bytes, peer, tag, comm, requests.asSlice(count * handleBytes));
    pending.add(transfer);
  }

  /** Removes a request, and moves the last request into its slot. */
  private Pending remove(int index) {
    Pending last = pending.removeLast();
    MemorySegment.copy(
        requests, pending.size() * handleBytes, requests, index * handleBytes, handleBytes);
    return index == pending.size() ? last : pending.set(index, last);
  }
}
