package io.github.ulysses4j.bindings.nccl;

import io.github.ulysses4j.bindings.NativeCallException;
import io.github.ulysses4j.bindings.cuda.CudaContext;
import io.github.ulysses4j.bindings.cuda.CudaResource;
import io.github.ulysses4j.bindings.internal.OsThread;
import io.github.ulysses4j.bindings.internal.OutParameters;
import io.github.ulysses4j.bindings.nccl.raw.nccl_h;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;
import java.util.function.ToIntBiFunction;
import java.util.function.ToIntFunction;
import org.jspecify.annotations.Nullable;

/**
 * Guards one {@code ncclComm_t}: NCCL allows one call on it at a time, no new operation while one
 * is in progress, and none during or after an abort.
 *
 * <p>Before 2.27, NCCL keeps a non-blocking call's job in the storage of the calling OS thread. So
 * that thread neither ends nor does other work until the job is retired, or the abort is over.
 */
final class AbortableComm extends CudaResource {
  /** How long a thread waits for an abort, which then goes on without it. */
  private static final Duration ABORT_PATIENCE = Duration.ofSeconds(10);

  private static final Duration STUCK_PATIENCE = Duration.ofSeconds(1);

  /** How long a rank that leaves waits for ncclCommDestroy, which then goes on without it. */
  private static final Duration LEAVE_PATIENCE = Duration.ofSeconds(5);

  private final MemorySegment comm;
  private final boolean owned;
  private final Duration timeout;

  /**
   * Where the destroy or the abort runs. That can outlast the caller's context, so an owned
   * communicator holds a share of its own in the primary one, which is where NCCL works.
   */
  private final CudaContext lastContext;

  /** Held from the start of an operation until NCCL no longer reports it in progress. */
  private final ReentrantLock operating = new ReentrantLock();

  /** Held during each native call, and not between polls, so that an abort gets its turn. */
  private final ReentrantLock calling = new ReentrantLock();

  /** Cells that NCCL may write from its own threads, at any time until the communicator ends. */
  private final Arena cells;

  private final AtomicReference<@Nullable Throwable> abortCause = new AtomicReference<>();
  private final CompletableFuture<Boolean> abortDone = new CompletableFuture<>();
  private volatile boolean leaving;
  private volatile boolean ended;

  /** Guarded by {@link #calling}. */
  private boolean freed;

  AbortableComm(
      CudaContext context, MemorySegment comm, boolean owned, Duration timeout, Arena cells) {
    super(context, true);
    this.comm = comm;
    this.owned = owned;
    this.timeout = timeout;
    this.cells = cells;
    this.lastContext = owned ? CudaContext.retainPrimary(context.gpu()) : context;
  }

  static boolean isFailure(int status) {
    return status != nccl_h.ncclSuccess() && status != nccl_h.ncclInProgress();
  }

  Duration timeout() {
    return timeout;
  }

  Arena cells() {
    return cells;
  }

  boolean isAborted() {
    return abortCause.get() != null;
  }

  MemorySegment live() {
    Throwable cause = abortCause.get();
    if (cause != null) {
      throw new IllegalStateException(
          "This NcclComm was aborted. Close it, and create a new one on every rank.", cause);
    }
    if (ended) {
      throw new IllegalStateException(
          "This NcclComm is closed. Keep it and its context open while it is in use.");
    }
    return comm;
  }

  /** Makes a call, and waits until it is no longer in progress and a condition holds. */
  void operate(NcclDeadline deadline, ToIntFunction<MemorySegment> call, BooleanSupplier finished) {
    Supplier<Boolean> operation =
        () -> {
          // Some calls return ncclSuccess while they are in progress, so only a poll can tell.
          abortingOnFailure(() -> invoke(deadline.call(), call));
          settle(deadline, finished);
          return true;
        };
    operating.lock();
    try {
      if (owned) {
        var _ = deadline.onOneOsThread(operation);
      } else {
        // A caller's communicator may be a blocking one, so its calls run where they can be left.
        abortingOnFailure(() -> deadline.await(OsThread.aside(operation)));
      }
    } finally {
      operating.unlock();
    }
  }

  /**
   * Polls until nothing is in progress and a condition holds, and retires the call's job. It runs
   * on the OS thread that made the call.
   */
  void settle(NcclDeadline deadline, BooleanSupplier finished) {
    try {
      poll(
          deadline,
          () -> state(deadline.call()) == nccl_h.ncclSuccess() && finished.getAsBoolean());
      // Before 2.26 a poll does not retire the job, and any other call does.
      abortingOnFailure(() -> query("ncclCommCount", nccl_h::ncclCommCount));
    } finally {
      awaitAbort();
    }
  }

  /** Polls for queued work, which a failed communicator would never finish. */
  void awaitWork(NcclDeadline deadline, BooleanSupplier done) {
    poll(
        deadline,
        () -> {
          boolean finished = done.getAsBoolean();
          // Asked afterwards, since a failure or an abort also ends the work, with wrong data.
          state(deadline.call());
          return finished;
        });
  }

  /** Returns the error that the communicator has met in the background, if any. */
  Optional<NcclException> asyncError() {
    try {
      state("ncclCommGetAsyncError");
      return Optional.empty();
    } catch (NcclException e) {
      return Optional.of(e);
    }
  }

  /** Refuses a caller's communicator that has failed or is busy, and leaves it as it is. */
  void checkReady() {
    if (state("ncclCommGetAsyncError") == nccl_h.ncclInProgress()) {
      throw new IllegalArgumentException(
          "The communicator has a call in progress. Poll ncclCommGetAsyncError until it ends.");
    }
  }

  /** Returns an int that NCCL knows at once. */
  int query(String name, ToIntBiFunction<MemorySegment, MemorySegment> call) {
    return OutParameters.ofInt(out -> invoke(name, handle -> call.applyAsInt(handle, out)));
  }

  /** Refuses further calls at once, and aborts as soon as no other native call is running. */
  void abort(Throwable cause) {
    // A call on a caller's blocking communicator may never return, and let the abort run.
    Duration patience = !owned && calling.isLocked() ? STUCK_PATIENCE : ABORT_PATIENCE;
    if (!ended && abortCause.compareAndSet(null, cause)) {
      var _ =
          OsThread.aside(() -> lastCall(nccl_h::ncclCommAbort))
              .whenComplete((_, _) -> abortDone.complete(true));
    }
    if (isAborted()) {
      abortDone.completeOnTimeout(false, patience.toSeconds(), TimeUnit.SECONDS).join();
    }
  }

  /** Closes it, but waits only briefly for the other ranks of its host. */
  void leave() {
    leaving = true;
    close();
  }

  @Override
  protected void release() {
    operating.lock();
    try {
      if (context().failure().isPresent() && owned) {
        abort(context().failure().get());
      } else if (owned && !isAborted()) {
        finalizeAndDestroy();
      }
    } finally {
      operating.unlock();
      awaitAbort();
      ended = true;
    }
  }

  /** Finalizing waits only for this rank's work. Destroying may wait for its host's other ranks. */
  private void finalizeAndDestroy() {
    try {
      operate(new NcclDeadline("ncclCommFinalize", timeout), nccl_h::ncclCommFinalize, () -> true);
      awaitDestroy(OsThread.aside(this::destroy));
    } catch (RuntimeException e) {
      boolean abortedElsewhere = isAborted() && e instanceof IllegalStateException;
      abort(e);
      if (!abortedElsewhere) {
        throw e;
      }
    }
  }

  /** Nothing can abort a destroy, so one that takes too long is left to end by itself. */
  private void awaitDestroy(Future<?> destroy) {
    Duration limit = leaving && timeout.compareTo(LEAVE_PATIENCE) > 0 ? LEAVE_PATIENCE : timeout;
    try {
      new NcclDeadline("ncclCommDestroy", limit).await(destroy);
    } catch (NcclTimeoutException e) {
      if (!leaving) {
        throw NcclTimeoutException.ofDestroy(timeout);
      }
    }
  }

  private int destroy() {
    calling.lock();
    try {
      var _ = live();
      ended = true;
      int status = lastCall(nccl_h::ncclCommDestroy);
      if (isFailure(status)) {
        throw NcclException.of(status, "ncclCommDestroy", MemorySegment.NULL);
      }
      return status;
    } finally {
      calling.unlock();
    }
  }

  /** Makes the call that frees the communicator, unless another has. */
  private int lastCall(ToIntFunction<MemorySegment> call) {
    calling.lock();
    try {
      if (freed) {
        return nccl_h.ncclSuccess();
      }
      freed = true;
      try (var _ = owned ? lastContext : null) {
        return lastContext.call(() -> call.applyAsInt(comm));
      }
    } finally {
      calling.unlock();
    }
  }

  /** Waits for an abort that any thread has begun, for as long as that thread does. */
  private void awaitAbort() {
    if (isAborted()) {
      abortDone.join();
    }
  }

  /** Throws the communicator's error. While another thread's call runs, that is in progress. */
  private int state(String name) {
    if (!calling.tryLock()) {
      live();
      return nccl_h.ncclInProgress();
    }
    try {
      int state = query("ncclCommGetAsyncError", nccl_h::ncclCommGetAsyncError);
      if (isFailure(state)) {
        throw NcclException.of(state, name, comm);
      }
      return state;
    } finally {
      calling.unlock();
    }
  }

  private int invoke(String name, ToIntFunction<MemorySegment> call) {
    calling.lock();
    try {
      MemorySegment handle = live();
      int status = context().call(() -> call.applyAsInt(handle));
      if (isFailure(status)) {
        throw NcclException.of(status, name, handle);
      }
      return status;
    } finally {
      calling.unlock();
    }
  }

  private void poll(NcclDeadline deadline, BooleanSupplier done) {
    try {
      while (!done.getAsBoolean()) {
        deadline.pause();
      }
    } catch (NativeCallException e) {
      abort(e);
      throw e;
    }
  }

  private void abortingOnFailure(Runnable call) {
    try {
      call.run();
    } catch (NcclException e) {
      // A blocking communicator survives a bad argument; a non-blocking one keeps it as its state.
      if (e.code() != nccl_h.ncclInvalidArgument() || isAborted() || asyncError().isPresent()) {
        abort(e);
      }
      throw e;
    }
  }
}
