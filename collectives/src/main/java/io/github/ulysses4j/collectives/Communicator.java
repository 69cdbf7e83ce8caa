package io.github.ulysses4j.collectives;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;

import io.github.ulysses4j.collectives.queue.CollectivePrograms;
import io.github.ulysses4j.collectives.queue.GroupEndpoint;
import io.github.ulysses4j.collectives.queue.HostValues;
import io.github.ulysses4j.collectives.transport.ArgumentChecks;
import io.github.ulysses4j.collectives.transport.Transport;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.function.Supplier;

/**
 * One rank's end of a group of ranks. {@link Ranks} or {@link Processes} makes the first group, the
 * world, and {@link #split} makes smaller ones.
 *
 * <p><b>Order.</b> Every rank of a group makes the same calls in the same order; only {@link
 * #exchange} involves fewer. A rank's calls run one after another in the order issued, across all
 * of the rank's communicators. So a call may use the result of an earlier call without awaiting
 * that call first.
 *
 * <p><b>Tensors.</b> Views may have any strides. Until a call is done, do not write the views that
 * it sends, and do not touch those that it receives into. You may close their arena, because the
 * call keeps the memory alive. A call is refused if a view that it receives into shares memory with
 * another view of the call, except where a method allows it. So an all-to-all cannot work in place.
 *
 * <p><b>On a GPU,</b> a call runs on the device's communication stream, after the work already on
 * the device's own stream, and {@link Handle#await} only makes that stream wait for it. So a call
 * can still fail after its {@code await}; it is known to have succeeded once {@link #synchronize}
 * returns.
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
  static {
    GroupEndpoint.setAccessor(group -> group.endpoint);
  }

  final GroupEndpoint endpoint;

  record OpenSpan(Runnable end) implements Span {
    @Override
    public void close() {
      end.run();
    }
  }

  Communicator(GroupEndpoint endpoint) {
    this.endpoint = endpoint;
  }

  Communicator(Transport transport, Device device, boolean ownsDevice) {
    this(new GroupEndpoint(transport, device, ownsDevice));
  }

  /**
   * Joins the job that {@code mpirun}, {@code srun} or {@code torchrun} started, or returns a world
   * of one. It is {@link Processes#fromEnvironment} with the default options.
   */
  public static Communicator fromEnvironment() {
    return Processes.defaults().fromEnvironment();
  }

  /**
   * Returns a world of one rank. It starts no thread, so each call is complete when its method
   * returns. The caller still owns the device.
   */
  public static Communicator alone(Device device) {
    Objects.requireNonNull(device, "device");
    return Ranks.of(1).withDevices(_ -> device).connect().getFirst();
  }

  /** Returns this rank's number in the group, from 0. */
  public int rank() {
    return endpoint.transport.rank;
  }

  /** Returns the number of ranks in the group. */
  public int size() {
    return endpoint.transport.size;
  }

  /** Returns this rank's device. Calls take their scratch memory from its pool. */
  public Device device() {
    return endpoint.device;
  }

  /** Returns what this communicator, and all that were split from it, have cost so far. */
  public Meter meter() {
    endpoint.timeline().update();
    return new Meter(endpoint.counters.totals());
  }

  /**
   * Marks this rank's work until the span is closed, for {@link Meter#computeNanos}, a {@link
   * Trace} and Flight Recorder. Spans nest, and involve no other rank. On a GPU a span times what
   * is queued on the device's stream meanwhile, and the host does not wait.
   *
   * {@snippet :
   * try (var _ = world.span("attention forward")) {
   *   kernel.run();
   * }
   * }
   */
  public Span span(String name) {
    endpoint.checkOpen();
    Objects.requireNonNull(name, "name");
    return new OpenSpan(endpoint.timeline().span(name, endpoint.counters));
  }

  /**
   * Sends {@code send.get(r)} to each rank r, and receives {@code receive.get(r)} from it. The
   * views may differ in size from peer to peer, and may be empty.
   */
  public Handle allToAll(List<Tensor> send, List<Tensor> receive) {
    return endpoint.issue(op -> CollectivePrograms.allToAll(op, send, receive));
  }

  /**
   * An all-to-all with any number of views for each peer. Every rank of the group calls it, even
   * one with nothing to move, and each send must find its receive in this same call.
   */
  public Handle allToAll(Transfers transfers) {
    return endpoint.issue(op -> CollectivePrograms.allToAll(op, "allToAll", transfers.list));
  }

  /**
   * Sends and receives as one group, with only the peers named, which may include this rank.
   * Between two ranks, views match in the order issued, however they are spread over exchanges.
   *
   * <p>Nothing is buffered, so a send is done only once it has been received. Two ranks that swap
   * views must each put the send and the receive in one exchange, or take turns.
   *
   * <p>Views that do not match fail the world. Between processes over NCCL, the receiver throws at
   * its next host wait or download at the latest. For that check, each view is copied into scratch
   * memory from the device's pool, behind a label of 64 bytes.
   */
  public Handle exchange(Transfers transfers) {
    return endpoint.issue(op -> CollectivePrograms.exchange(op, transfers.list, true));
  }

  /**
   * Receives each rank r's {@code send} into {@code receive.get(r)}. Sizes may differ from rank to
   * rank. To gather in place, send this rank's own view of {@code receive}.
   */
  public Handle allGather(Tensor send, List<Tensor> receive) {
    return endpoint.issue(op -> CollectivePrograms.allGather(op, "allGather", send, receive));
  }

  /**
   * Gives each rank r the sum of all ranks' {@code send.get(r)}. Sizes may differ with r, and
   * {@code receive} may be this rank's own view of {@code send}.
   *
   * <p>Terms are added in rank order; 16-bit floats are added in f32 and rounded once. The call
   * borrows scratch memory of {@link #size} times the size of {@code receive}, and more for that
   * f32 sum.
   */
  public Handle reduceScatter(List<Tensor> send, Tensor receive) {
    return endpoint.issue(
        op -> CollectivePrograms.reduceScatter(op, "reduceScatter", send, receive));
  }

  /**
   * Replaces the tensor with its sum over all ranks, formed as in {@link #reduceScatter}. Every
   * rank gets the same bits. A tensor that is not contiguous costs one more copy in scratch memory.
   */
  public Handle allReduce(Tensor inPlace) {
    return endpoint.issue(op -> CollectivePrograms.allReduce(op, inPlace));
  }

  /** Copies the root's tensor into that of every other rank. */
  public Handle broadcast(Tensor inPlace, int root) {
    return endpoint.issue(op -> CollectivePrograms.broadcast(op, inPlace, root));
  }

  /**
   * Returns every rank's array, by rank. This and the next three methods share small values from
   * the host, such as a loss or a decision. They block until the result has arrived, on a GPU too.
   *
   * <p>The arrays may differ in length. Up to 252 bytes take one call, and longer arrays take two.
   * The meter counts them as auxiliary bytes. The result is a copy that the caller owns.
   */
  public byte[][] allGatherBytes(byte[] mine) {
    return HostValues.share(endpoint, "allGatherBytes", () -> mine, _ -> true);
  }

  /** As {@link #allGatherBytes}, for integers. */
  public long[][] allGatherLongs(long... mine) {
    Supplier<byte[]> bytes = () -> MemorySegment.ofArray(mine).toArray(JAVA_BYTE);
    return Arrays.stream(HostValues.share(endpoint, "allGatherLongs", bytes, _ -> true))
        .map(each -> MemorySegment.ofArray(each).toArray(JAVA_LONG_UNALIGNED))
        .toArray(long[][]::new);
  }

  /** As {@link #allGatherBytes}, for floating-point numbers, which keep their bits. */
  public double[][] allGatherDoubles(double... mine) {
    Supplier<byte[]> bytes = () -> MemorySegment.ofArray(mine).toArray(JAVA_BYTE);
    return Arrays.stream(HostValues.share(endpoint, "allGatherDoubles", bytes, _ -> true))
        .map(each -> MemorySegment.ofArray(each).toArray(JAVA_DOUBLE_UNALIGNED))
        .toArray(double[][]::new);
  }

  /**
   * Returns the root's array on every rank, in the way of {@link #allGatherBytes}. The other ranks
   * need not know its length, and their own arrays are ignored, so they can pass empty ones.
   */
  public byte[] broadcastBytes(byte[] bytes, int root) {
    Supplier<byte[]> checked =
        () -> {
          ArgumentChecks.checkRank("broadcastBytes", "root", root, size());
          return bytes;
        };
    String call = "broadcastBytes(root " + root + ")";
    return HostValues.share(endpoint, call, checked, rank -> rank == root)[root];
  }

  /**
   * Returns a handle that is done once every rank of the group has reached this call. Its {@code
   * await} blocks the host, on a GPU too.
   */
  public Handle barrier() {
    return endpoint.issueCheck(op -> op.meet("barrier", true));
  }

  /**
   * Checks that every rank is about to do the same thing. It blocks until every rank has called it,
   * except between processes over NCCL. Those only queue the check, and a difference is thrown from
   * a later call or wait.
   *
   * @param call a description of the work, with every setting that the ranks must share
   * @throws RankFailedException on every rank, if the texts differ; it names a rank whose text
   *     differs from the most common one, and shows both texts
   */
  public void agree(String call) {
    endpoint.issueCheck(op -> op.meet(CollectivePrograms.agreementOn(call), false)).await();
  }

  /**
   * Returns a communicator for the ranks that pass the same color, numbered by key and then by
   * their rank here. It blocks until every rank has called it. The caller closes the result, which
   * shares this rank's device, and cannot be used once the world is closed.
   */
  public Communicator split(int color, int key) {
    return new Communicator(endpoint.split(color, key));
  }

  /**
   * Blocks until every call that this rank has issued, in any of its groups, has ended on the GPU
   * as well as on the host. If this returns, they all succeeded.
   *
   * @throws RankFailedException if the world has failed
   */
  public void synchronize() {
    endpoint.synchronize();
  }

  /**
   * Returns at once unless the world has failed. Long work between calls can poll this, from any
   * thread, to stop early.
   *
   * @throws RankFailedException for the world's first failure
   */
  public void checkHealthy() {
    endpoint.checkHealthy();
  }

  /**
   * Fails the whole world, which means every group on every rank, and blames this rank. Threads
   * learn of it at once, and other processes within their timeout. If the world has failed already,
   * nothing changes.
   *
   * @return an exception to throw. It describes the world's first failure, which may be another
   *     rank's
   */
  public RankFailedException abort(Throwable cause) {
    return endpoint.abort(cause);
  }

  /**
   * Waits for the calls already issued, and leaves the group. A peer that then needs this rank
   * fails: a thread at once, a process within its timeout. Closing the world also ends this rank's
   * splits, and closes the device if it was opened for this world. Closing twice is harmless.
   *
   * @throws RankFailedException after closing a world, if a call that was queued on a GPU has
   *     failed and no method has yet reported that on this rank. No other failure is thrown from
   *     here
   */
  @Override
  public void close() {
    endpoint.close();
  }

  /** Returns the rank and the size, such as {@code rank 1 of 4}. */
  @Override
  public String toString() {
    return "rank %d of %d".formatted(rank(), size());
  }
}
