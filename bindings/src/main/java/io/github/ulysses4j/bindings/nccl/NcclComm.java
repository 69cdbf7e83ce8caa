package io.github.ulysses4j.bindings.nccl;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.github.ulysses4j.bindings.cuda.CudaContext;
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
 * One rank's NCCL communicator. Any thread may use it, and concurrent calls run one at a time, but
 * all ranks must issue their transfers in the same order. Every rank closes its own communicator.
 *
 * <p>No call waits longer than the timeout. A timeout, an interrupt during a wait or a fatal error
 * aborts the communicator, after which its calls throw {@link IllegalStateException}.
 */
public final class NcclComm extends NcclOperations implements AutoCloseable {
  /** The color for a rank that joins none of the communicators of a {@link #split}. */
  public static final int NO_COLOR = -1;

  private static final Duration LEAVE_WAIT = Duration.ofSeconds(5);

  private final AbortableComm handle;

  private NcclComm(AbortableComm handle) {
    super(
        handle.query("ncclCommUserRank", nccl_h::ncclCommUserRank),
        handle.query("ncclCommCount", nccl_h::ncclCommCount));
    this.handle = handle;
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
          "The id has %s bytes, but must be the %s that Nccl.uniqueId returned on one rank."
              .formatted(id.length, Nccl.UNIQUE_ID_BYTES));
    }
    Nccl.library();
    var deadline = new NcclDeadline("ncclCommInitRankConfig", timeout);
    return deadline.onOneOsThread(() -> join(context, id, rank, size, timeout, deadline));
  }

  /**
   * Borrows a caller's {@code ncclComm_t}, which may be blocking or non-blocking and must come from
   * the same copy of NCCL. The caller must not use the handle while a method of the result is
   * running.
   *
   * <p>Closing the result does not destroy the caller's communicator. An abort does free it,
   * because only an abort releases a GPU that is waiting for a lost peer. So the caller must not
   * destroy the communicator if {@link #isAborted} is true.
   */
  public static NcclComm borrow(CudaContext context, MemorySegment comm, Duration timeout) {
    MemorySegment pointer = Require.handle(comm, "ncclComm_t");
    checkTimeout(timeout);
    Nccl.library();
    return wrap(
        new AbortableComm(context, pointer, false, timeout, Arena.ofAuto()),
        AbortableComm::checkReady);
  }

  /** Returns the {@code ncclComm_t}. Unless it was borrowed, it is in non-blocking mode. */
  public MemorySegment handle() {
    return handle.requireUsable();
  }

  /** Returns the context that is current during this communicator's calls. */
  public CudaContext context() {
    return handle.context();
  }

  /** Returns the longest that a call waits. */
  public Duration timeout() {
    return handle.timeout;
  }

  /**
   * Queues the transfers that {@code body} makes on its argument as one NCCL group, so that they
   * cannot block one another. They are on their streams when this returns. If the body throws, no
   * transfer is queued.
   */
  public void group(Consumer<NcclOperations> body) {
    handle.requireUsable();
    var group = new NcclGroup(this);
    List<Operation> transfers;
    try {
      body.accept(group);
    } finally {
      transfers = group.seal();
    }
    issue(transfers);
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
    MemorySegment out = handle.asyncArena.allocate(ADDRESS);
    MemorySegment config = nonBlocking(handle.asyncArena);
    handle.callAndAwait(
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

  /** Waits for a stream. Unlike {@link CudaStream#synchronize}, this throws if a peer is lost. */
  public void synchronize(CudaStream stream) {
    handle.awaitWork(new NcclDeadline("The wait for a stream", timeout()), stream::query);
  }

  /**
   * Returns NCCL's asynchronous error, if any; the caller should then abort. This never waits: it
   * returns nothing while another thread is inside NCCL with this communicator.
   */
  public Optional<NcclException> asyncError() {
    return handle.asyncError();
  }

  /**
   * Stops all transfers, whose results are then undefined, and frees the communicator. Any thread
   * may call this at any time. If another thread is waiting in a call, that call throws.
   */
  public void abort() {
    handle.abort(new IllegalStateException("NcclComm.abort was called here"));
  }

  /** Tells whether the communicator has been aborted, by {@link #abort} or after a failure. */
  public boolean isAborted() {
    return handle.isAborted();
  }

  /**
   * Waits for this rank's transfers and frees the communicator, or aborts it at the timeout. If
   * other processes of this host send their data through this one, this also waits until they have
   * closed their communicators. Closing twice is harmless.
   */
  @Override
  public void close() {
    handle.close();
  }

  /**
   * Like {@link #close}, but waits at most five seconds for the other processes of this host. NCCL
   * then keeps forwarding their data in the background, for as long as this process lives. Use this
   * for a rank that ends before the others.
   */
  public void leave() {
    leave(LEAVE_WAIT);
  }

  void leave(Duration wait) {
    handle.leave(wait);
  }

  @Override
  void submit(Operation transfer) {
    issue(List.of(transfer));
  }

  private void issue(List<Operation> transfers) {
    if (!transfers.isEmpty()) {
      String name = transfers.size() == 1 ? transfers.getFirst().name() : "ncclGroupEnd";
      handle.callAndAwait(
          new NcclDeadline(name, timeout()),
          NcclGroup.calls(transfers, context().gpu()),
          () -> true);
    }
  }

  /** The call and its polls stay on one OS thread, as {@link AbortableComm} explains. */
  private static NcclComm join(
      CudaContext context, byte[] id, int rank, int size, Duration timeout, NcclDeadline deadline) {
    var asyncArena = Arena.ofAuto();
    MemorySegment out = asyncArena.allocate(ADDRESS);
    MemorySegment uniqueId = asyncArena.allocateFrom(JAVA_BYTE, id);
    MemorySegment config = nonBlocking(asyncArena);
    int status =
        context.call(() -> nccl_h.ncclCommInitRankConfig(out, size, uniqueId, rank, config));
    if (AbortableComm.isFailure(status)) {
      var failure = NcclException.of(status, deadline.call, MemorySegment.NULL);
      if (out.get(JAVA_LONG, 0) != 0) {
        try (var partial =
            new AbortableComm(context, out.get(ADDRESS, 0), true, timeout, asyncArena)) {
          partial.abort(failure);
        }
      }
      throw failure;
    }
    return whenReady(
        new AbortableComm(context, out.get(ADDRESS, 0), true, timeout, asyncArena), deadline);
  }

  private static NcclComm whenReady(AbortableComm handle, NcclDeadline deadline) {
    return wrap(handle, starting -> starting.awaitCompletion(deadline, () -> true));
  }

  private static NcclComm wrap(AbortableComm handle, Consumer<AbortableComm> ensureReady) {
    try {
      ensureReady.accept(handle);
      int device = handle.query("ncclCommCuDevice", nccl_h::ncclCommCuDevice);
      Gpu gpu = handle.context().gpu();
      if (device != gpu.ordinal()) {
        throw new IllegalArgumentException(
            "The communicator is on GPU %s, but the context is on %s. Pass a context of its own GPU."
                .formatted(device, gpu));
      }
      return new NcclComm(handle);
    } catch (RuntimeException e) {
      try (handle) {
        throw e;
      }
    }
  }

  /** Does what NCCL_CONFIG_INITIALIZER does, which jextract cannot bind, and turns blocking off. */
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
