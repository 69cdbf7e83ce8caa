package io.github.ulysses4j.collectives;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;

import io.github.ulysses4j.collectives.transport.link.LinkTransport;
import io.github.ulysses4j.collectives.transport.link.MessageHeader;
import io.github.ulysses4j.memory.Device;
import java.lang.foreign.MemorySegment;
import java.nio.ByteOrder;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * {@link Link}s between threads, for tests. Options are immutable, and any thread may use them and
 * their links. A link refuses whatever its interface promises not to ask of it.
 */
public final class MemoryLinks {
  /**
   * Decides when a message may be delivered. Later messages between the same two ranks wait for it.
   */
  public interface Gate {
    /** Called as the message is sent. It must not block. */
    CompletionStage<?> opensFor(int from, int to, MemorySegment message);
  }

  private static final CompletableFuture<Boolean> OPEN = CompletableFuture.completedFuture(true);

  private final boolean buffered;
  private final int maxMessageBytes;
  private final Gate gate;

  private MemoryLinks(boolean buffered, int maxMessageBytes, Gate gate) {
    this.buffered = buffered;
    this.maxMessageBytes = maxMessageBytes;
    this.gate = gate;
  }

  /** A send completes at once, with a copy. */
  public static MemoryLinks buffered() {
    return new MemoryLinks(true, Integer.MAX_VALUE, (_, _, _) -> OPEN);
  }

  /** A send completes when it is received. */
  public static MemoryLinks unbuffered() {
    return new MemoryLinks(false, Integer.MAX_VALUE, (_, _, _) -> OPEN);
  }

  public MemoryLinks withMaxMessageBytes(int bytes) {
    return new MemoryLinks(buffered, bytes, gate);
  }

  /** Returns a copy that holds back every message, as a slow or broken network does. */
  public MemoryLinks withGate(Gate gate) {
    return new MemoryLinks(buffered, maxMessageBytes, gate);
  }

  /**
   * Returns a copy that holds back only the elements of views. Messages must not be split by {@link
   * #withMaxMessageBytes}.
   */
  public MemoryLinks withPayloadGate(Gate gate) {
    return withGate(
        (from, to, message) -> isPayload(message) ? gate.opensFor(from, to, message) : OPEN);
  }

  /** Returns whether a message holds elements of a view, and is not a header or control message. */
  public static boolean isPayload(MemorySegment message) {
    return message.byteSize() < Long.BYTES
        || message.get(JAVA_LONG_UNALIGNED.withOrder(ByteOrder.BIG_ENDIAN), 0)
            != MessageHeader.MAGIC;
  }

  /** Returns the links of a new world by rank. */
  public List<Link> links(int size) {
    List<Direction> directions = Stream.generate(Direction::new).limit((long) size * size).toList();
    return IntStream.range(0, size)
        .<Link>mapToObj(rank -> new End(rank, size, directions))
        .toList();
  }

  /** Returns a new world's communicators by rank. Each has a CPU device that closes with it. */
  public List<Communicator> connect(int size, Duration timeout) {
    return links(size).stream().map(link -> onOwnCpu(link, timeout)).toList();
  }

  /** Returns a new world's communicators by rank, on the caller's devices. */
  public List<Communicator> connect(List<? extends Device> devices, Duration timeout) {
    Processes options = Processes.defaults().withTimeout(timeout);
    return links(devices.size()).stream()
        .map(link -> options.connect(devices.get(link.rank()), link))
        .toList();
  }

  /**
   * Runs the body on a thread for each device, and returns the results by rank. A body that throws
   * fails the world.
   */
  public <T> List<T> call(
      List<? extends Device> devices, Duration timeout, Function<Communicator, T> body) {
    List<Communicator> worlds = connect(devices, timeout);
    return Fixtures.onEachRank(
        devices.size(),
        rank -> {
          try (var world = worlds.get(rank)) {
            try {
              return body.apply(world);
            } catch (RuntimeException | Error e) {
              throw world.abort(e);
            }
          }
        });
  }

  public static Communicator onOwnCpu(Link link, Duration timeout) {
    Device device = Device.openCpu();
    return new Communicator(LinkTransport.open(device, link, timeout), device, true);
  }

  private record Message(
      MemorySegment bytes, CompletableFuture<?> gate, CompletableFuture<Boolean> done) {}

  /** The messages from one rank to another. */
  private static final class Direction {
    private final Queue<Message> sends = new ArrayDeque<>();
    private final Queue<Message> receives = new ArrayDeque<>();

    synchronized CompletionStage<?> add(
        Queue<Message> queue, MemorySegment bytes, CompletableFuture<?> gate) {
      var message = new Message(bytes, gate, new CompletableFuture<>());
      queue.add(message);
      var _ = gate.whenComplete((_, _) -> deliver());
      return message.done();
    }

    private synchronized void deliver() {
      while (!sends.isEmpty() && !receives.isEmpty() && sends.element().gate().isDone()) {
        Message send = sends.remove();
        Message receive = receives.remove();
        try {
          var _ = send.gate().join();
          require(send.bytes().byteSize() == receive.bytes().byteSize(), "equal lengths");
          receive.bytes().copyFrom(send.bytes());
          send.done().complete(true);
          receive.done().complete(true);
        } catch (RuntimeException e) {
          send.done().completeExceptionally(e);
          receive.done().completeExceptionally(e);
        }
      }
    }
  }

  private final class End implements Link {
    private final int rank;
    private final int size;
    private final List<Direction> directions;

    End(int rank, int size, List<Direction> directions) {
      this.rank = rank;
      this.size = size;
      this.directions = directions;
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
    public int maxMessageBytes() {
      return maxMessageBytes;
    }

    @Override
    public CompletionStage<?> send(int peer, MemorySegment bytes) {
      check(peer, bytes);
      Direction direction = directions.get(rank * size + peer);
      MemorySegment kept = buffered ? MemorySegment.ofArray(bytes.toArray(JAVA_BYTE)) : bytes;
      var received =
          direction.add(
              direction.sends, kept, gate.opensFor(rank, peer, bytes).toCompletableFuture());
      return buffered ? OPEN : received;
    }

    @Override
    public CompletionStage<?> receive(int peer, MemorySegment bytes) {
      check(peer, bytes);
      Direction direction = directions.get(peer * size + rank);
      return direction.add(direction.receives, bytes, OPEN);
    }

    private void check(int peer, MemorySegment bytes) {
      require(peer != rank && peer >= 0 && peer < size, "another rank");
      require(bytes.isNative(), "native memory");
      require(
          bytes.byteSize() > 0 && bytes.byteSize() <= maxMessageBytes, "a length within the limit");
    }
  }

  private static void require(boolean holds, String rule) {
    if (!holds) {
      throw new IllegalArgumentException("A link is promised " + rule + ".");
    }
  }
}
