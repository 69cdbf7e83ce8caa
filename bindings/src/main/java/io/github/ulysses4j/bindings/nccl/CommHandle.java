package io.github.ulysses4j.bindings.nccl;

import io.github.ulysses4j.bindings.NativeCallException;
import io.github.ulysses4j.bindings.cuda.CudaContext;
import io.github.ulysses4j.bindings.cuda.CudaResource;
import io.github.ulysses4j.bindings.internal.Cells;
import io.github.ulysses4j.bindings.internal.OsThread;
import io.github.ulysses4j.bindings.nccl.raw.nccl_h;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.BooleanSupplier;
import java.util.function.IntSupplier;
import java.util.function.Supplier;
import java.util.function.ToIntBiFunction;
import java.util.function.ToIntFunction;
import org.jspecify.annotations.Nullable;

/**
 * Guards one {@code ncclComm_t}: NCCL allows one call on it at a time, no new operation while one
 * is in progress, and none during or after an abort.
 */
final class CommHandle extends CudaResource {
  /** How long a thread waits for an abort, which then goes on without it. */
  private static final Duration ABORT_PATIENCE = Duration.ofSeconds(10);

  private static final Duration STUCK_PATIENCE = Duration.ofSeconds(1);

  private final MemorySegment comm;
  private final boolean owned;
  private final Duration timeout;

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
  private boolean destroyed;

  CommHandle(
      CudaContext context, MemorySegment comm, boolean owned, Duration timeout, Arena cells) {
    super(context, true);
    this.comm = comm;
    this.owned = owned;
    this.timeout = timeout;
    this.cells = cells;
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
  void operate(Deadline deadline, ToIntFunction<MemorySegment> call, BooleanSupplier finished) {
    operating.lock();
    try {
      // Some calls return ncclSuccess while they are in progress, so only a poll can tell.
      var _ = abortingOnFailure(() -> start(deadline, call));
      settle(deadline, finished);
    } finally {
      operating.unlock();
    }
  }

  /** Polls until nothing is in progress and a condition holds. */
  void settle(Deadline deadline, BooleanSupplier finished) {
    poll(deadline, () -> state(deadline.call()) == nccl_h.ncclSuccess() && finished.getAsBoolean());
  }

  /** Polls for queued work, which a failed communicator would never finish. */
  void awaitWork(Deadline deadline, BooleanSupplier done) {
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
    return Cells.ofInt(out -> invoke(name, handle -> call.applyAsInt(handle, out)));
  }

  /** Refuses further calls at once, and aborts as soon as no other native call is running. */
  void abort(Throwable cause) {
    // A call on a caller's blocking communicator may never return, and let the abort run.
    Duration patience = !owned && calling.isLocked() ? STUCK_PATIENCE : ABORT_PATIENCE;
    if (!ended && abortCause.compareAndSet(null, cause)) {
      var _ = OsThread.aside(this::abortNow).whenComplete((_, _) -> abortDone.complete(true));
    }
    if (isAborted()) {
      abortDone.completeOnTimeout(false, patience.toSeconds(), TimeUnit.SECONDS).join();
    }
  }

  /** Closes it without ncclCommFinalize. */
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
      Throwable cause = abortCause.get();
      if (cause != null) {
        abort(cause); // another thread's abort still needs the context
      }
      ended = true;
    }
  }

  private void finalizeAndDestroy() {
    try {
      if (!leaving) {
        operate(new Deadline("ncclCommFinalize", timeout), nccl_h::ncclCommFinalize, () -> true);
      }
      new Deadline("ncclCommDestroy", timeout)
          .await(OsThread.aside(() -> invoke("ncclCommDestroy", this::destroy)));
    } catch (RuntimeException e) {
      boolean abortedElsewhere = isAborted() && e instanceof IllegalStateException;
      abort(e);
      if (!abortedElsewhere) {
        throw e;
      }
    }
  }

  private int destroy(MemorySegment handle) {
    ended = true;
    destroyed = true;
    return nccl_h.ncclCommDestroy(handle);
  }

  private int abortNow() {
    calling.lock();
    try {
      return destroyed ? nccl_h.ncclSuccess() : context().call(() -> nccl_h.ncclCommAbort(comm));
    } finally {
      calling.unlock();
    }
  }

  /** A caller's communicator may be a blocking one, so its calls run where they can be left. */
  private int start(Deadline deadline, ToIntFunction<MemorySegment> call) {
    Supplier<Integer> invocation = () -> invoke(deadline.call(), call);
    return owned ? OsThread.blocking(invocation) : deadline.await(OsThread.aside(invocation));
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
        throw NcclException.of(status, name, destroyed ? MemorySegment.NULL : handle);
      }
      return status;
    } finally {
      calling.unlock();
    }
  }

  private void poll(Deadline deadline, BooleanSupplier done) {
    try {
      while (!done.getAsBoolean()) {
        deadline.pause();
      }
    } catch (NativeCallException e) {
      abort(e);
      throw e;
    }
  }

  private int abortingOnFailure(IntSupplier call) {
    try {
      return call.getAsInt();
    } catch (NcclException e) {
      if (e.code() != nccl_h.ncclInvalidArgument()) {
        abort(e);
      }
      throw e;
    }
  }
}
