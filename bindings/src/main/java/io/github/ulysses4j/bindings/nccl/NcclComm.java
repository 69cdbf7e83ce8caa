package io.github.ulysses4j.bindings.nccl;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.github.ulysses4j.bindings.cuda.CudaContext;
import io.github.ulysses4j.bindings.cuda.CudaEvent;
import io.github.ulysses4j.bindings.cuda.CudaStream;
import io.github.ulysses4j.bindings.cuda.Gpu;
import io.github.ulysses4j.bindings.internal.Require;
import io.github.ulysses4j.bindings.nccl.raw.ncclConfig_t;
import io.github.ulysses4j.bindings.nccl.raw.nccl_h;
import java.lang.foreign.Arena;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.function.Consumer;

/**
 * One rank's NCCL communicator. Any thread may use it, and calls take turns, but all ranks must
 * issue their transfers in the same order. Its maker closes it, on every rank.
 *
 * <p>No call waits longer than the timeout. A timeout, an interrupt during a wait or a fatal error
 * aborts the communicator, after which its calls throw {@link IllegalStateException}.
 */
public final class NcclComm extends NcclOperations implements AutoCloseable {
  /** The color with which a rank joins no part of a {@link #split}. */
  public static final int NO_COLOR = -1;

  private final AbortableComm handle;
  private final int rank;
  private final int size;

  private NcclComm(AbortableComm handle) {
    this.handle = handle;
    this.rank = handle.query("ncclCommUserRank", nccl_h::ncclCommUserRank);
    this.size = handle.query("ncclCommCount", nccl_h::ncclCommCount);
  }

  /**
   * Joins a communicator on the context's GPU, and waits until all ranks have. Each rank needs its
   * own GPU, and its own thread or process.
   *
   * @param id the same result of {@link Nccl#uniqueId} on every rank
   * @param timeout the longest wait of this call, and of each later one
   * @throws NcclTimeoutException if some rank does not come
   */
  public static NcclComm init(
      CudaContext context, byte[] id, int rank, int size, Duration timeout) {
    Require.atLeast(1, size, "The number of ranks");
    Require.below(size, rank, "The rank");
    checkTimeout(timeout);
    if (id.length != Nccl.UNIQUE_ID_BYTES) {
      throw new IllegalArgumentException(
          "The id has "
              + id.length
              + " bytes, but must be the "
              + Nccl.UNIQUE_ID_BYTES
              + " that Nccl.uniqueId returned on one rank.");
    }
    Nccl.library();
    var deadline = new NcclDeadline("ncclCommInitRankConfig", timeout);
    return deadline.onOneOsThread(() -> join(context, id, rank, size, timeout, deadline));
  }

  /**
   * Borrows a caller's {@code ncclComm_t}, blocking or not, from the same copy of NCCL. The caller
   * must not use it during a call of the result.
   *
   * <p>Closing the result leaves it alive. An abort frees it, since nothing else releases the GPU
   * from a lost peer: the caller must not destroy it if {@link #isAborted}.
   */
  public static NcclComm borrow(CudaContext context, MemorySegment comm, Duration timeout) {
    MemorySegment pointer = Require.handle(comm, "ncclComm_t");
    checkTimeout(timeout);
    Nccl.library();
    return over(
        new AbortableComm(context, pointer, false, timeout, Arena.ofAuto()),
        AbortableComm::checkReady);
  }

  /** Returns the {@code ncclComm_t}. Unless it was borrowed, it is in non-blocking mode. */
  public MemorySegment handle() {
    return handle.live();
  }

  /** Returns the context that its calls are made in. */
  public CudaContext context() {
    return handle.context();
  }

  /** Returns the longest that a call waits. */
  public Duration timeout() {
    return handle.timeout();
  }

  @Override
  public int rank() {
    return rank;
  }

  @Override
  public int size() {
    return size;
  }

  /**
   * Queues together the transfers that {@code body} makes on its argument, so that they cannot
   * block one another. They are on their streams when this returns. If the body throws, none is.
   */
  public void group(Consumer<NcclOperations> body) {
    handle.live();
    var group = new NcclGroup(this);
    List<NcclTransfer> operations;
    try {
      body.accept(group);
    } finally {
      operations = group.seal();
    }
    issue(operations);
  }

  /**
   * Divides the ranks into new communicators, one for each color. All ranks call it.
   *
   * @param color at least 0, or {@link #NO_COLOR}, for which the result is empty
   * @param key orders the ranks of a color; ties keep their present order
   */
  public Optional<NcclComm> split(int color, int key) {
    Require.atLeast(NO_COLOR, color, "The color");
    var deadline = new NcclDeadline("ncclCommSplit", timeout());
    MemorySegment out = handle.cells().allocate(ADDRESS);
    MemorySegment config = nonBlocking(handle.cells());
    handle.operate(
        deadline,
        parent -> nccl_h.ncclCommSplit(parent, color, key, out, config),
        () -> color == NO_COLOR || out.get(JAVA_LONG, 0) != 0);
    if (color == NO_COLOR) {
      return Optional.empty();
    }
    return Optional.of(
        whenReady(
            new AbortableComm(context(), out.get(ADDRESS, 0), true, timeout(), Arena.ofAuto()),
            deadline));
  }

  /** Waits for a stream. Unlike its own method, this ends with an exception if a peer is lost. */
  public void synchronize(CudaStream stream) {
    handle.awaitWork(new NcclDeadline("The wait for a stream", timeout()), stream::query);
  }

  /** Waits for an event. Unlike its own method, this ends with an exception if a peer is lost. */
  public void synchronize(CudaEvent event) {
    handle.awaitWork(new NcclDeadline("The wait for an event", timeout()), event::query);
  }

  /**
   * Returns the error that NCCL has met in the background, if any; the caller should then abort. It
   * never waits, and finds nothing while another thread is inside NCCL with this communicator.
   */
  public Optional<NcclException> asyncError() {
    return handle.asyncError();
  }

  /**
   * Stops all its transfers, whose results are then undefined, and frees it. Any thread may call
   * this at any time: a call that another thread is waiting in throws.
   */
  public void abort() {
    handle.abort(new IllegalStateException("NcclComm.abort was called here"));
  }

  /** Tells whether it has been aborted, by {@link #abort} or after a failure. */
  public boolean isAborted() {
    return handle.isAborted();
  }

  /**
   * Lets its transfers finish and frees it, or aborts it at the timeout. NCCL frees it only once
   * the other processes of its host have closed theirs, if they send through this one, so this may
   * wait for them. Harmless a second time.
   */
  @Override
  public void close() {
    handle.close();
  }

  /**
   * As {@link #close}, but waits at most five seconds for the other processes of its host. NCCL
   * then goes on serving them in the background, for as long as this process lives. It suits a rank
   * that ends early.
   */
  public void leave() {
    handle.leave();
  }

  @Override
  void submit(NcclTransfer operation) {
    issue(List.of(operation));
  }

  private void issue(List<NcclTransfer> operations) {
    if (!operations.isEmpty()) {
      String name = operations.size() == 1 ? operations.getFirst().name() : "ncclGroupEnd";
      handle.operate(
          new NcclDeadline(name, timeout()),
          NcclGroup.calls(operations, context().gpu()),
          () -> true);
    }
  }

  /** The call and its polls stay on one OS thread, as {@link AbortableComm} explains. */
  private static NcclComm join(
      CudaContext context, byte[] id, int rank, int size, Duration timeout, NcclDeadline deadline) {
    var cells = Arena.ofAuto();
    MemorySegment out = cells.allocate(ADDRESS);
    MemorySegment uniqueId = cells.allocateFrom(JAVA_BYTE, id);
    MemorySegment config = nonBlocking(cells);
    int status =
        context.call(() -> nccl_h.ncclCommInitRankConfig(out, size, uniqueId, rank, config));
    if (AbortableComm.isFailure(status)) {
      var failure = NcclException.of(status, deadline.call(), MemorySegment.NULL);
      if (out.get(JAVA_LONG, 0) != 0) {
        try (var partial = new AbortableComm(context, out.get(ADDRESS, 0), true, timeout, cells)) {
          partial.abort(failure);
        }
      }
      throw failure;
    }
    return whenReady(
        new AbortableComm(context, out.get(ADDRESS, 0), true, timeout, cells), deadline);
  }

  private static NcclComm whenReady(AbortableComm handle, NcclDeadline deadline) {
    return over(handle, starting -> starting.settle(deadline, () -> true));
  }

  private static NcclComm over(AbortableComm handle, Consumer<AbortableComm> ensureReady) {
    try {
      ensureReady.accept(handle);
      int device = handle.query("ncclCommCuDevice", nccl_h::ncclCommCuDevice);
      Gpu gpu = handle.context().gpu();
      if (device != gpu.ordinal()) {
        throw new IllegalArgumentException(
            "The communicator is on GPU "
                + device
                + ", but the context is on "
                + gpu
                + ". Pass a context of its own GPU.");
      }
      return new NcclComm(handle);
    } catch (RuntimeException e) {
      try (handle) {
        throw e;
      }
    }
  }

  /** NCCL_CONFIG_INITIALIZER, which jextract cannot generate, with blocking turned off. */
  private static MemorySegment nonBlocking(Arena arena) {
    MemorySegment config = ncclConfig_t.allocate(arena);
    long offset = 0;
    for (MemoryLayout member : ncclConfig_t.layout().memberLayouts()) {
      if (member instanceof ValueLayout.OfInt) {
        config.set(JAVA_INT, offset, nccl_h.NCCL_CONFIG_UNDEF_INT());
      }
      offset += member.byteSize();
    }
    ncclConfig_t.size(config, config.byteSize());
    ncclConfig_t.magic(config, nccl_h.NCCL_API_MAGIC());
    ncclConfig_t.version(config, nccl_h.NCCL_VERSION_CODE());
    ncclConfig_t.blocking(config, 0);
    return config;
  }

  private static void checkTimeout(Duration timeout) {
    if (!timeout.isPositive()) {
      throw new IllegalArgumentException("The timeout is " + timeout + ", but must be positive.");
    }
  }
}
