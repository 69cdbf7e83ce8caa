package io.github.ulysses4j.jmh.parallel;

import io.github.ulysses4j.collectives.Link;
import io.github.ulysses4j.collectives.Processes;
import io.github.ulysses4j.jmh.support.BenchmarkRanks;
import io.github.ulysses4j.memory.Device;
import java.lang.foreign.MemorySegment;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Simulated links between every two ranks of one process, with a set speed in each direction. */
final class SlowLinks implements AutoCloseable {
  private final ScheduledExecutorService clock =
      Executors.newSingleThreadScheduledExecutor(Thread.ofPlatform().daemon().factory());
  private final int size;
  private final List<Direction> directions;
  private final List<Device> devices = new ArrayList<>();
  private volatile double nanosPerByte;

  SlowLinks(int size) {
    this.size = size;
    directions = Stream.generate(Direction::new).limit((long) size * size).toList();
  }

  /** Connects one rank on each of as many new devices. They close with these links. */
  BenchmarkRanks connect(Supplier<Device> newDevice) {
    Stream.generate(newDevice).limit(size).forEach(devices::add);
    return new BenchmarkRanks(
        IntStream.range(0, size)
            .mapToObj(rank -> Processes.defaults().connect(devices.get(rank), linkOf(rank)))
            .toList());
  }

  private Link linkOf(int rank) {
    return new Link() {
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
        return directions.get(rank * size + peer).post(bytes, /* isSend= */ true);
      }

      @Override
      public CompletionStage<?> receive(int peer, MemorySegment bytes) {
        return directions.get(peer * size + rank).post(bytes, /* isSend= */ false);
      }
    };
  }

  /** Runs the body, and returns the bytes that it sent in the busiest direction. */
  long busiestBytes(Runnable body) {
    directions.forEach(Direction::takeCount);
    body.run();
    return directions.stream().mapToLong(Direction::takeCount).max().orElseThrow();
  }

  void setNanosPerByte(double nanosPerByte) {
    this.nanosPerByte = nanosPerByte;
  }

  @Override
  public void close() {
    clock.shutdownNow();
    devices.forEach(Device::close);
  }

  private record Message(MemorySegment bytes, CompletableFuture<Boolean> done) {}

  /** A message starts once both ends have posted it and the previous one has arrived. */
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

    synchronized CompletionStage<?> post(MemorySegment bytes, boolean isSend) {
      var message = new Message(bytes, new CompletableFuture<>());
      (isSend ? sends : receives).add(message);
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
