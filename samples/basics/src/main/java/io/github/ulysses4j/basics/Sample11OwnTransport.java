package io.github.ulysses4j.basics;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.collectives.Link;
import io.github.ulysses4j.collectives.Processes;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayDeque;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Executors;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Attention inside a framework that starts and connects its own workers. The framework implements
 * {@link Link}, and the library builds every collective on that. Here, in-memory mailboxes take the
 * place of RPC streams.
 */
public final class Sample11OwnTransport {
  private static final int RANKS = 3;
  private static final int SEQ = 300;

  private Sample11OwnTransport() {}

  /** Prints the output and the value's gradient for each rank's last token. */
  public static void main(String[] args) {
    List<Mailbox> mailboxes = Stream.generate(Mailbox::new).limit(RANKS * RANKS).toList();
    try (var workers = Executors.newFixedThreadPool(RANKS)) {
      IntStream.range(0, RANKS)
          .mapToObj(rank -> new MailboxLink(rank, RANKS, mailboxes))
          .map(link -> CompletableFuture.supplyAsync(() -> work(link), workers))
          .toList()
          .forEach(result -> System.out.println(result.join()));
    }
  }

  private static String work(Link link) {
    try (var device = Device.openCpu();
        var arena = TensorArena.on(device)) {
      long tokens = SEQ / RANKS;
      long[] shape = {1, tokens, 6, 16}; // [batch, seq / ranks, heads, dim]
      Tensor q = arena.allocate(DType.F32, shape).fill(0);
      Tensor k = arena.allocate(DType.F32, shape).fill(1);
      Tensor v = arena.allocate(DType.F32, shape);
      for (long i = 0; i < tokens; i++) {
        v.select(1, i).fill((double) (link.rank() * tokens + i));
      }
      Tensor dout = arena.allocate(DType.F32, shape).fill(1);
      Tensor out;
      Tensor dv;

      // @start region=attention
      try (var world = Processes.defaults().connect(device, link)) {
        var attention = SequenceParallelAttention.ulysses(world);
        var layout = attention.layout(SEQ);
        try (var pass = attention.forward(q, k, v, layout, AttentionOptions.causal(), arena)) {
          out = pass.out();
          dv = pass.backward(dout).dv();
        }
      }
      // @end

      return "rank %d: out = %.1f, dv = %.4f"
          .formatted(link.rank(), out.get(0, tokens - 1, 0, 0), dv.get(0, tokens - 1, 0, 0));
    }
  }

  /** One rank's link. There is a mailbox for each ordered pair of ranks. */
  private record MailboxLink(int rank, int size, List<Mailbox> mailboxes) implements Link {
    @Override
    public CompletionStage<?> send(int peer, MemorySegment bytes) {
      mailboxes.get(rank * size + peer).put(bytes.toArray(JAVA_BYTE));
      return CompletableFuture.completedFuture(null); // the segment is no longer needed
    }

    @Override
    public CompletionStage<?> receive(int peer, MemorySegment bytes) {
      return mailboxes
          .get(peer * size + rank)
          .take()
          .thenAccept(message -> bytes.copyFrom(MemorySegment.ofArray(message)));
    }
  }

  /** An ordered queue. The side that arrives first adds a future, and the other side takes it. */
  private static final class Mailbox {
    private final Queue<CompletableFuture<byte[]>> unread = new ArrayDeque<>();
    private final Queue<CompletableFuture<byte[]>> awaited = new ArrayDeque<>();

    void put(byte[] message) {
      next(awaited, unread).complete(message);
    }

    CompletableFuture<byte[]> take() {
      return next(unread, awaited);
    }

    private synchronized CompletableFuture<byte[]> next(
        Queue<CompletableFuture<byte[]>> theirs, Queue<CompletableFuture<byte[]>> ours) {
      if (!theirs.isEmpty()) {
        return theirs.remove();
      }
      var future = new CompletableFuture<byte[]>();
      ours.add(future);
      return future;
    }
  }
}
