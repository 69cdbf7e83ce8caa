package io.github.ulysses4j.jmh;

import io.github.ulysses4j.collectives.Link;
import java.lang.foreign.MemorySegment;
import java.util.ArrayDeque;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;

/** A wire between two ranks in one process, on which each direction has a set speed. */
final class SlowLinks implements AutoCloseable {
  private final ScheduledExecutorService clock =
      Executors.newSingleThreadScheduledExecutor(Thread.ofPlatform().daemon().factory());
  private final List<Direction> from = List.of(new Direction(), new Direction());
  private volatile double nanosPerByte;

  Link end(int rank) {
    return new Link() {
      @Override
      public int rank() {
        return rank;
      }

      @Override
      public int size() {
        return 2;
      }

      @Override
      public CompletionStage<?> send(int peer, MemorySegment bytes) {
        return from.get(rank).send(bytes);
      }

      @Override
      public CompletionStage<?> receive(int peer, MemorySegment bytes) {
        return from.get(peer).receive(bytes);
      }
    };
  }

  /** Runs the body, and returns the bytes that it sent in the busier direction. */
  long busierBytes(Runnable body) {
    from.forEach(Direction::takeCount);
    body.run();
    return Math.max(from.get(0).takeCount(), from.get(1).takeCount());
  }

  void pace(double nanosPerByte) {
    this.nanosPerByte = nanosPerByte;
  }

  @Override
  public void close() {
    clock.shutdownNow();
  }

  private record Message(MemorySegment bytes, CompletableFuture<Boolean> done) {}

  /** A message starts once both ends have asked for it and the one before has arrived. */
  private final class Direction {
    private final Queue<Message> sends = new ArrayDeque<>();
    private final Queue<Message> receives = new ArrayDeque<>();
    private long freeAt = System.nanoTime();
    private long count;

    synchronized long takeCount() {
      long bytes = count;
      count = 0;
      return bytes;
    }

    CompletionStage<?> send(MemorySegment bytes) {
      return post(sends, bytes);
    }

    CompletionStage<?> receive(MemorySegment bytes) {
      return post(receives, bytes);
    }

    private synchronized CompletionStage<?> post(Queue<Message> queue, MemorySegment bytes) {
      var message = new Message(bytes, new CompletableFuture<>());
      queue.add(message);
      if (!sends.isEmpty() && !receives.isEmpty()) {
        start(sends.remove(), receives.remove());
      }
      return message.done();
    }

    private void start(Message send, Message receive) {
      long now = System.nanoTime();
      long bytes = send.bytes().byteSize();
      count += bytes;
      freeAt = Math.max(now, freeAt) + (long) ((double) bytes * nanosPerByte);
      Runnable arrive =
          () -> {
            receive.bytes().copyFrom(send.bytes());
            send.done().complete(true);
            receive.done().complete(true);
          };
      var _ = clock.schedule(arrive, freeAt - now, TimeUnit.NANOSECONDS);
    }
  }
}
