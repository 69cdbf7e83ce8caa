package io.github.ulysses4j.collectives;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;

import io.github.ulysses4j.collectives.HostCall.Wait;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * One rank's end of a group of ranks. {@link Ranks} or {@link Processes} makes the first group, the
 * world, and {@link #split} makes smaller ones.
 *
 * <p><b>Order.</b> Every rank of a group makes the same calls in the same order; only {@link
 * #exchange} involves fewer. A rank's calls run one after another in the order issued, across all
 * of its communicators, so a call may use the result of an earlier one that nobody has awaited.
 *
 * <p><b>Tensors.</b> Views may have any strides. Until a call is done, do not write what it sends
 * or touch what it receives; their arena may close, since the call holds the memory. A call is
 * refused if a view that receives shares memory with another of its views, except where a method
 * allows it. So an all-to-all cannot work in place.
 *
 * <p><b>On a GPU,</b> a call runs on the device's communication stream, after the work already on
 * the device's own stream, and {@link Handle#await} only makes that stream wait for it. So a call
 * can still fail after its {@code await}; {@link #synchronize} tells that it did not.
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
  private final Ownership ownership;
  private final CallQueue queue;
  private final MeterCounters tally;
  private final List<Integer> worldRanks;
  private long agreements;
  private final AtomicBoolean closed = new AtomicBoolean();
  private volatile @Nullable QueuedCall lastCall;

  /** What ends with a communicator, beside its transport. */
  private enum Ownership {
    NOTHING,
    QUEUE,
    QUEUE_AND_DEVICE
  }

  /** Makes a world's communicator. */
  Communicator(Transport transport, Device device, boolean ownsDevice) {
    this.transport = transport;
    this.device = device;
    this.ownership = ownsDevice ? Ownership.QUEUE_AND_DEVICE : Ownership.QUEUE;
    this.queue = new CallQueue(transport, device);
    this.tally = new MeterCounters(null);
    this.worldRanks = IntStream.range(0, transport.size()).boxed().toList();
  }

  private Communicator(Transport transport, Communicator parent, int[] members) {
    this.transport = transport;
    this.device = parent.device;
    this.ownership = Ownership.NOTHING;
    this.queue = parent.queue;
    this.tally = new MeterCounters(parent.tally);
    this.worldRanks = IntStream.of(members).mapToObj(parent.worldRanks::get).toList();
  }

  /**
   * Joins the job that {@code mpirun}, {@code srun} or {@code torchrun} started, or returns a world
   * of one. It is {@link Processes#fromEnvironment} with the default options.
   */
  public static Communicator fromEnvironment() {
    return Processes.defaults().fromEnvironment();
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

  /** Returns this rank's device. Calls take their scratch memory from its pool. */
  public Device device() {
    return device;
  }

  /** Returns the cost so far of this communicator and of those split from it. */
  public Meter meter() {
    timeline().update();
    return tally.snapshot();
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
    checkOpen();
    return timeline().span(Objects.requireNonNull(name, "name"), tally);
  }

  /**
   * Sends {@code send.get(r)} to each rank r, and receives {@code receive.get(r)} from it. The
   * views may differ in size from peer to peer, and may be empty.
   */
  public Handle allToAll(List<Tensor> send, List<Tensor> receive) {
    return issue(Wait.COMMUNICATION, op -> CollectivePrograms.allToAll(op, send, receive));
  }

  /**
   * An all-to-all with any number of views for each peer. Every rank of the group calls it, even
   * one with nothing to move, and each send must find its receive in this same call.
   */
  public Handle allToAll(Transfers transfers) {
    return allToAll("allToAll", transfers);
  }

  /** The ranks must also agree on {@code call}, the method's name with what it is called for. */
  Handle allToAll(String call, Transfers transfers) {
    return issue(Wait.COMMUNICATION, op -> CollectivePrograms.allToAll(op, call, transfers));
  }

  /**
   * Sends and receives as one group, with only the peers named, which may include this rank.
   * Between two ranks, views match in the order issued, however they are spread over exchanges.
   *
   * <p>Nothing is buffered, so a send is done only once it has been received. Two ranks that swap
   * views must each put the send and the receive in one exchange, or take turns.
   *
   * <p>Views that do not match fail the world. Between processes over NCCL, the receiver throws at
   * its next host wait or download at the latest. To tell, each view is copied behind a label, in
   * {@linkplain #exchangeScratchBlocks scratch memory}.
   */
  public Handle exchange(Transfers transfers) {
    return transport.kind().meetsOnHost()
        ? exchangeAgreed(transfers)
        : issue(
            Wait.COMMUNICATION,
            op -> CollectivePrograms.labeledExchange(op, transfers, worldRanks, dataChecks()));
  }

  /** An exchange without labels, for views that are compared on the host or known to match. */
  Handle exchangeAgreed(Transfers transfers) {
    return issue(Wait.COMMUNICATION, op -> CollectivePrograms.exchange(op, transfers));
  }

  /**
   * Receives each rank r's {@code send} into {@code receive.get(r)}. Sizes may differ from rank to
   * rank. To gather in place, send this rank's own view of {@code receive}.
   */
  public Handle allGather(Tensor send, List<Tensor> receive) {
    return allGather("allGather", send, receive);
  }

  /** The ranks must also agree on {@code call}, the method's name with what it is called for. */
  Handle allGather(String call, Tensor send, List<Tensor> receive) {
    return issue(Wait.COMMUNICATION, op -> CollectivePrograms.allGather(op, call, send, receive));
  }

  /** See {@link CollectivePrograms#allGatherCopy}. */
  Handle allGatherCopy(String call, Tensor send, List<Tensor> receive) {
    return issue(
        Wait.COMMUNICATION, op -> CollectivePrograms.allGatherCopy(op, call, send, receive));
  }

  /**
   * Gives each rank r the sum of all ranks' {@code send.get(r)}. Sizes may differ with r, and
   * {@code receive} may be this rank's own view of {@code send}.
   *
   * <p>Terms are added in rank order; 16-bit floats are added in f32 and rounded once. The call
   * borrows scratch memory for one {@code receive} a rank, and for that f32 sum.
   */
  public Handle reduceScatter(List<Tensor> send, Tensor receive) {
    return reduceScatter("reduceScatter", send, receive);
  }

  /** The ranks must also agree on {@code call}, the method's name with what it is called for. */
  Handle reduceScatter(String call, List<Tensor> send, Tensor receive) {
    return issue(
        Wait.COMMUNICATION, op -> CollectivePrograms.reduceScatter(op, call, send, receive));
  }

  /**
   * Replaces the tensor with its sum over all ranks, formed as in {@link #reduceScatter}. Every
   * rank gets the same bits. A tensor that is not contiguous costs one more copy in scratch memory.
   */
  public Handle allReduce(Tensor inPlace) {
    return issue(Wait.COMMUNICATION, op -> CollectivePrograms.allReduce(op, inPlace));
  }

  /** Copies the root's tensor into that of every other rank. */
  public Handle broadcast(Tensor inPlace, int root) {
    return issue(Wait.COMMUNICATION, op -> CollectivePrograms.broadcast(op, inPlace, root));
  }

  /**
   * Returns every rank's array, by rank. This and the next three methods share small values from
   * the host, such as a loss or a decision. They block until the result has arrived, on a GPU too.
   *
   * <p>The arrays may differ in length. Up to 252 bytes take one call, and longer arrays take two.
   * The meter counts them as auxiliary bytes. The result is a copy that the caller owns.
   */
  public byte[][] allGatherBytes(byte[] mine) {
    return HostValues.share(this, "allGatherBytes", mine, _ -> true);
  }

  /** As {@link #allGatherBytes}, for integers. */
  public long[][] allGatherLongs(long... mine) {
    byte[] bytes = MemorySegment.ofArray(mine).toArray(JAVA_BYTE);
    return Arrays.stream(HostValues.share(this, "allGatherLongs", bytes, _ -> true))
        .map(each -> MemorySegment.ofArray(each).toArray(JAVA_LONG_UNALIGNED))
        .toArray(long[][]::new);
  }

  /** As {@link #allGatherBytes}, for floating-point numbers, which keep their bits. */
  public double[][] allGatherDoubles(double... mine) {
    byte[] bytes = MemorySegment.ofArray(mine).toArray(JAVA_BYTE);
    return Arrays.stream(HostValues.share(this, "allGatherDoubles", bytes, _ -> true))
        .map(each -> MemorySegment.ofArray(each).toArray(JAVA_DOUBLE_UNALIGNED))
        .toArray(double[][]::new);
  }

  /**
   * Returns the root's array on every rank, in the way of {@link #allGatherBytes}. The other ranks
   * need not know its length, and their own arrays are ignored.
   */
  public byte[] broadcastBytes(byte[] bytes, int root) {
    try {
      ArgumentChecks.checkRank("broadcastBytes", "root", root, size());
    } catch (IllegalArgumentException e) {
      abort(e); // the peers would wait for this rank
      throw e;
    }
    return HostValues.share(this, "broadcastBytes(root " + root + ")", bytes, r -> r == root)[root];
  }

  /**
   * Returns a handle that is done once every rank of the group has reached this call. Its {@code
   * await} blocks the host, on a GPU too.
   */
  public Handle barrier() {
    return issue(Wait.IDLE, op -> op.meet("barrier", true));
  }

  /**
   * Checks that every rank is about to do the same thing. Threads block until all have said so.
   * {@link Processes} only queue the check, and a difference is thrown from a later call or wait.
   *
   * @param call a description of the work, with every setting that the ranks must share
   * @throws RankFailedException on every rank, if the texts differ; it names a rank that departs
   *     from the commonest text, and shows both
   */
  public void agree(String call) {
    runCheck(op -> op.meet(agreementOn(call), false));
  }

  static String agreementOn(String call) {
    return "agree(\"" + Objects.requireNonNull(call, "call") + "\")";
  }

  /** Issues and awaits a call that only compares, so that waiting for it is idle time. */
  void runCheck(Consumer<CallProgram> program) {
    issue(Wait.IDLE, program).await();
  }

  long countAgreement() {
    return ++agreements;
  }

  DataChecks dataChecks() {
    return queue.dataChecks();
  }

  /** Returns each member's rank in the world. */
  List<Integer> worldRanks() {
    return worldRanks;
  }

  /**
   * Returns a communicator for the ranks that pass the same color, numbered by key and then by
   * their rank here. It blocks until every rank has called it. The caller closes the result, which
   * shares this rank's device, and ends with the world at the latest.
   */
  public Communicator split(int color, int key) {
    int[] colors = new int[size()];
    int[] keys = new int[size()];
    issue(Wait.IDLE, op -> CollectivePrograms.gatherSplit(op, color, key, colors, keys)).await();
    int[] members =
        IntStream.range(0, size())
            .filter(rank -> colors[rank] == color)
            .boxed()
            .sorted(Comparator.comparingInt(rank -> keys[rank]))
            .mapToInt(Integer::intValue)
            .toArray();
    return new Communicator(transport.split(members), this, members);
  }

  /**
   * Blocks until every call that this rank has issued, in any of its groups, has ended on the GPU
   * as well as on the host. If this returns, they all succeeded.
   *
   * @throws RankFailedException if the world has failed
   */
  public void synchronize() {
    queue.drain();
    timeline().update();
    checkHealthy();
  }

  /**
   * Returns the size in bytes of each block that {@link #allToAll(Transfers)} would ask of the
   * device's pool for these views. A call holds its blocks from its issue to its {@code await}.
   * They are for packing views that are not contiguous; threads that copy need none.
   *
   * <p>Only types, shapes and strides are read, so the views may be placeholders; they are taken to
   * be on this rank's device. A tensor object that is sent to several peers is packed once.
   */
  public long[] scratchBlocks(Transfers transfers) {
    var round = new Round(Round.Kind.EXCHANGE, "", transfers.sends(), transfers.receives());
    if (transport.kind().usesNccl()) {
      return new ContiguousPacking(rank(), round, _ -> true).blockBytes();
    }
    // A GPU stages in its pinned pool instead.
    boolean stages = transport.kind() == Transport.Kind.LINK && !(device instanceof CudaDevice);
    long staged = stages ? StagingSlots.of(rank(), round, _ -> true).blockBytes() : 0;
    return staged == 0 ? new long[0] : new long[] {staged};
  }

  /**
   * As {@link #scratchBlocks}, for {@link #exchange}. They differ only between processes over NCCL,
   * where an exchange packs contiguous views too.
   */
  public long[] exchangeScratchBlocks(Transfers transfers) {
    if (transport.kind().meetsOnHost()) {
      return scratchBlocks(transfers);
    }
    var round = new Round(Round.Kind.EXCHANGE, "", transfers.sends(), transfers.receives());
    long words = new LabeledPacking(rank(), worldRanks, round).blockWords();
    return words == 0 ? new long[0] : new long[] {Math.multiplyExact(words, Long.BYTES)};
  }

  /**
   * Returns at once unless the world has failed. Long work between calls can poll this, from any
   * thread, to stop early.
   *
   * @throws RankFailedException for the world's first failure
   */
  public void checkHealthy() {
    queue.report(
        () -> {
          transport.checkHealthy();
          dataChecks().throwIfBreached();
        });
  }

  /**
   * Fails the whole world in this rank's name: every group, on every rank. Threads learn of it at
   * once, and other processes within their timeout. If the world has failed already, nothing
   * changes.
   *
   * @return an exception to throw. It describes the world's first failure, which may be another
   *     rank's
   */
  public RankFailedException abort(Throwable cause) {
    WorldFailure failure = transport.abort(Objects.requireNonNull(cause, "cause"));
    queue.markTold();
    return failure.toException();
  }

  /**
   * Waits for the calls already issued, and leaves the group. A peer that then needs this rank
   * fails: a thread at once, a process within its timeout. Closing the world also ends this rank's
   * splits, and closes the device if it was opened for this world. Closing twice is harmless.
   *
   * @throws RankFailedException from a world, once it is closed, if a call that was queued on a GPU
   *     has failed and nothing has told this rank's caller so. No other failure is thrown from here
   */
  @Override
  public void close() {
    if (!closed.compareAndSet(false, true)) {
      return;
    }
    QueuedCall last = lastCall;
    Optional<RankFailedException> untold = Optional.empty();
    if (ownership != Ownership.NOTHING) {
      untold = queue.close();
    } else if (last != null) {
      last.awaitQuietly();
    }
    transport.close();
    if (ownership == Ownership.QUEUE_AND_DEVICE) {
      device.close();
    }
    if (untold.isPresent()) {
      throw untold.get();
    }
  }

  /** Returns the rank and the size, such as {@code rank 1 of 4}. */
  @Override
  public String toString() {
    return "rank %d of %d".formatted(rank(), size());
  }

  RankTimeline timeline() {
    return queue.timeline();
  }

  private void checkOpen() {
    if (closed.get()) {
      throw new IllegalStateException(
          "The communicator of %s is closed. Keep it open until its last call.".formatted(this));
    }
  }

  boolean isClosed() {
    return closed.get();
  }

  private Handle issue(Wait wait, Consumer<CallProgram> program) {
    checkOpen();
    checkHealthy();
    var operation = new CallProgram(transport, device);
    QueuedCall call;
    try {
      program.accept(operation);
      call = queue.submit(operation, tally, wait);
    } catch (Throwable e) {
      abort(e);
      operation.close();
      throw e;
    }
    lastCall = call;
    tally.update(meter -> meter.plusCall(operation.bytes(), operation.auxiliaryBytes()));
    return call;
  }
}
