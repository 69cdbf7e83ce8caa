package io.github.ulysses4j.collectives;

import io.github.ulysses4j.collectives.PendingCall.Wait;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import java.util.Comparator;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import java.util.stream.IntStream;

/**
 * One rank's end of a group of ranks. {@link Ranks} makes the first group, the world, and {@link
 * #split} makes smaller ones.
 *
 * <p><b>Order.</b> Every rank of a group makes the same calls in the same order; only {@link
 * #exchange} involves fewer. A rank's calls run one after another in the order issued, across all
 * of its communicators, so a call may use the result of an earlier one that nobody has awaited.
 *
 * <p><b>Tensors.</b> Views may have any strides. Until a call is done, do not write what it sends
 * or touch what it receives; their arena may close, since the call holds the memory. A view that
 * receives must share no element with another view of the call, except where a method allows it.
 *
 * <p><b>Failure.</b> When a rank throws, disagrees on a call, leaves early or never arrives, the
 * whole world fails: every unfinished and later call throws {@link RankFailedException}. A bad
 * argument throws {@link IllegalArgumentException} on its rank, and fails the world too, because
 * the peers would otherwise wait for a call that never comes.
 *
 * <p>Whoever gets a communicator closes it, except that {@link Ranks#run} closes the world. One
 * thread at a time makes a rank's calls; any thread may abort, close or read the meter.
 */
public final class Communicator implements AutoCloseable {
  private final Transport transport;
  private final Device device;
  private final boolean ownsDevice;
  private final Tally tally;
  private final AtomicBoolean closed = new AtomicBoolean();

  Communicator(Transport transport, Device device, boolean ownsDevice) {
    this(transport, device, ownsDevice, new Tally(null));
  }

  private Communicator(Transport transport, Device device, boolean ownsDevice, Tally tally) {
    this.transport = transport;
    this.device = device;
    this.ownsDevice = ownsDevice;
    this.tally = tally;
  }

  /**
   * Returns a world of one rank. It starts no thread: each call is done when it returns. The caller
   * still owns the device.
   */
  public static Communicator alone(Device device) {
    Objects.requireNonNull(device, "device");
    return Ranks.of(1).withDevices(_ -> device).connect().getFirst();
  }

  /** Returns this rank's number in the group, from 0. */
  public int rank() {
    return transport.rank();
  }

  /** Returns the number of ranks in the group. */
  public int size() {
    return transport.size();
  }

  /** Returns this rank's device. Reductions take their scratch memory from its pool. */
  public Device device() {
    return device;
  }

  /** Returns the cost so far of this communicator and of those split from it. */
  public Meter meter() {
    return tally.snapshot();
  }

  /**
   * Sends {@code send.get(r)} to each rank r, and receives {@code receive.get(r)} from it. The
   * views may differ in size from peer to peer, and may be empty.
   */
  public Handle allToAll(List<Tensor> send, List<Tensor> receive) {
    return issue(Wait.COMMUNICATION, op -> Collectives.allToAll(op, send, receive));
  }

  /**
   * An all-to-all with any number of views for each peer. Every rank of the group calls it, even
   * one with nothing to move, and each send must find its receive in this same call.
   */
  public Handle allToAll(Transfers transfers) {
    return issue(Wait.COMMUNICATION, op -> Collectives.allToAll(op, transfers));
  }

  /**
   * Sends and receives as one group, with only the peers named, which may include this rank.
   * Between two ranks, views match in the order issued, however they are spread over exchanges.
   *
   * <p>Nothing is buffered, so a send is done only once it has been received. Two ranks that swap
   * views must each put the send and the receive in one exchange, or take turns.
   */
  public Handle exchange(Transfers transfers) {
    return issue(Wait.COMMUNICATION, op -> Collectives.exchange(op, transfers));
  }

  /**
   * Receives each rank r's {@code send} into {@code receive.get(r)}. Sizes may differ from rank to
   * rank. To gather in place, send this rank's own view of {@code receive}.
   */
  public Handle allGather(Tensor send, List<Tensor> receive) {
    return issue(Wait.COMMUNICATION, op -> Collectives.allGather(op, send, receive));
  }

  /**
   * Gives each rank r the sum of all ranks' {@code send.get(r)}. Sizes may differ with r, and
   * {@code receive} may be this rank's own view of {@code send}.
   *
   * <p>Terms are added in rank order; 16-bit floats are added in f32 and rounded once. The call
   * borrows scratch memory for one {@code receive} a rank, and for that f32 sum.
   */
  public Handle reduceScatter(List<Tensor> send, Tensor receive) {
    return issue(Wait.COMMUNICATION, op -> Collectives.reduceScatter(op, send, receive));
  }

  /**
   * Replaces the tensor with its sum over all ranks, formed as in {@link #reduceScatter}. Every
   * rank gets the same bits. A tensor that is not contiguous costs one more copy in scratch memory.
   */
  public Handle allReduce(Tensor inPlace) {
    return issue(Wait.COMMUNICATION, op -> Collectives.allReduce(op, inPlace));
  }

  /** Copies the root's tensor into that of every other rank. */
  public Handle broadcast(Tensor inPlace, int root) {
    return issue(Wait.COMMUNICATION, op -> Collectives.broadcast(op, inPlace, root));
  }

  /** Returns a handle that is done once every rank of the group has reached this call. */
  public Handle barrier() {
    return issue(Wait.IDLE, op -> Collectives.meet(op, "barrier"));
  }

  /**
   * Checks that every rank is about to do the same thing, and blocks until all have said so.
   *
   * @param call a description of the work, with every setting that the ranks must share
   * @throws RankFailedException on every rank, if the texts differ; it names a rank that departs
   *     from the commonest text, and shows both
   */
  public void agree(String call) {
    issue(
            Wait.IDLE,
            op -> Collectives.meet(op, "agree(\"" + Objects.requireNonNull(call, "call") + "\")"))
        .await();
  }

  /**
   * Returns a communicator for the ranks that pass the same color, numbered by key and then by
   * their rank here. It blocks until every rank has called it. The caller closes the result, which
   * shares this rank's device, and ends with the world at the latest.
   */
  public Communicator split(int color, int key) {
    int[] colors = new int[size()];
    int[] keys = new int[size()];
    issue(Wait.IDLE, op -> Collectives.gatherSplit(op, color, key, colors, keys)).await();
    int[] members =
        IntStream.range(0, size())
            .filter(rank -> colors[rank] == color)
            .boxed()
            .sorted(Comparator.comparingInt(rank -> keys[rank]))
            .mapToInt(Integer::intValue)
            .toArray();
    return new Communicator(transport.split(members), device, false, new Tally(tally));
  }

  /**
   * Returns at once unless the world has failed. Long work between calls can poll this, from any
   * thread, to stop early.
   *
   * @throws RankFailedException for the world's first failure
   */
  public void checkHealthy() {
    transport.checkHealthy();
  }

  /**
   * Fails the whole world at once, in this rank's name: every group, on every rank. If the world
   * has failed already, nothing changes.
   *
   * @return an exception to throw. It describes the world's first failure, which may be another
   *     rank's
   */
  public RankFailedException abort(Throwable cause) {
    return transport.abort(Objects.requireNonNull(cause, "cause")).toException();
  }

  /**
   * Waits for the calls already issued, and leaves the group. A peer that then needs this rank
   * fails at once. Closing the world also ends this rank's splits, and closes the device if {@link
   * Ranks} opened it. A failure of the world is not thrown from here. Closing twice is harmless.
   */
  @Override
  public void close() {
    if (closed.compareAndSet(false, true)) {
      transport.close();
      if (ownsDevice) {
        device.close();
      }
    }
  }

  /** Returns the rank and the size, such as {@code rank 1 of 4}. */
  @Override
  public String toString() {
    return "rank %d of %d".formatted(rank(), size());
  }

  private Handle issue(Wait wait, Consumer<Operation> program) {
    if (closed.get()) {
      throw new IllegalStateException(
          "The communicator of %s is closed. Keep it open until its last call.".formatted(this));
    }
    transport.checkHealthy();
    var operation = new Operation(transport, device);
    var call = new PendingCall(operation, transport, tally, wait);
    try {
      program.accept(operation);
      transport.enqueue(call::run);
    } catch (RuntimeException | Error e) {
      transport.abort(e);
      operation.close();
      throw e;
    }
    tally.update(meter -> meter.plusCall(operation.bytes(), operation.auxiliaryBytes()));
    return call;
  }
}
