package io.github.ulysses4j.collectives.launch;

import static java.lang.foreign.ValueLayout.JAVA_INT;

import io.github.ulysses4j.bindings.mpi.MpiComm;
import io.github.ulysses4j.bindings.mpi.MpiRequests;
import io.github.ulysses4j.collectives.Link;
import io.github.ulysses4j.collectives.transport.link.PolledLink;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.IntStream;

/**
 * Links between threads of process 0, made of {@link MpiLink}s to process 1. Each direction between
 * two ranks has a tag, and process 1 sends every message back with the tag that it came with.
 */
final class MpiRelay implements AutoCloseable {
  /** Carries the tag and the length of each message ahead of it. */
  private static final int NOTICE_TAG = 1;

  private final MpiComm comm;
  private int nextTag = NOTICE_TAG + 1;

  MpiRelay(MpiComm comm) {
    this.comm = comm;
  }

  /** The work of process 1, until process 0 closes its relay. */
  static void serve(MpiComm comm) {
    try (MpiRequests requests = comm.newRequests();
        var arena = Arena.ofConfined()) {
      MemorySegment notice = arena.allocate(JAVA_INT, 2);
      while (true) {
        receive(requests, NOTICE_TAG, notice);
        int tag = notice.getAtIndex(JAVA_INT, 0);
        if (tag == NOTICE_TAG) {
          return;
        }
        MemorySegment message = arena.allocate(notice.getAtIndex(JAVA_INT, 1));
        receive(requests, tag, message);
        requests.send(0, tag, message, () -> {});
      }
    }
  }

  List<Link> links(int size) {
    int first = nextTag;
    nextTag += size * size;
    return IntStream.range(0, size).<Link>mapToObj(rank -> new End(rank, size, first)).toList();
  }

  @Override
  public void close() {
    var notices = new MpiLink(comm, 2, NOTICE_TAG);
    var sent = notices.send(1, notice(NOTICE_TAG, 0)).toCompletableFuture();
    while (!sent.isDone()) {
      notices.poll();
    }
    notices.end();
  }

  @SuppressWarnings("ThreadPriorityCheck") // the cases may need this core
  private static void receive(MpiRequests requests, int tag, MemorySegment bytes) {
    var done = new AtomicBoolean();
    requests.receive(0, tag, bytes, () -> done.set(true));
    for (requests.poll(); !done.get(); requests.poll()) {
      Thread.yield();
    }
  }

  private static MemorySegment notice(int tag, long length) {
    return Arena.ofAuto().allocateFrom(JAVA_INT, tag, Math.toIntExact(length));
  }

  private final class End implements PolledLink {
    private final int rank;
    private final MpiLink notices = new MpiLink(comm, 2, NOTICE_TAG);
    private final int firstTagOut;
    private final List<MpiLink> out;
    private final List<MpiLink> in;

    End(int rank, int size, int firstTag) {
      this.rank = rank;
      this.firstTagOut = firstTag + rank * size;
      this.out =
          IntStream.range(0, size).mapToObj(to -> new MpiLink(comm, 2, firstTagOut + to)).toList();
      this.in =
          IntStream.range(0, size)
              .mapToObj(from -> new MpiLink(comm, 2, firstTag + from * size + rank))
              .toList();
    }

    @Override
    public int rank() {
      return rank;
    }

    @Override
    public int size() {
      return out.size();
    }

    @Override
    public CompletionStage<?> send(int peer, MemorySegment bytes) {
      return notices
          .send(1, notice(firstTagOut + peer, bytes.byteSize()))
          .thenCombine(out.get(peer).send(1, bytes), (_, _) -> true);
    }

    @Override
    public CompletionStage<?> receive(int peer, MemorySegment bytes) {
      return in.get(peer).receive(1, bytes);
    }

    @Override
    public void poll() {
      notices.poll();
      out.forEach(MpiLink::poll);
      in.forEach(MpiLink::poll);
    }

    @Override
    public void cancel() {
      notices.cancel();
    }

    @Override
    public void end() {
      notices.end();
      out.forEach(MpiLink::end);
      in.forEach(MpiLink::end);
    }
  }
}
