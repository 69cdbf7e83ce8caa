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
 * Makes the calls on one {@code ncclComm_t}, polls for their completion, and aborts or destroys the
 * communicator. It enforces NCCL's rules: one call at a time, no new operation while one is in
 * progress, and no call during or after an abort.
 *
 * <p>Before 2.27, NCCL keeps the background job of a non-blocking call in the thread-local storage
 * of the calling OS thread. So that thread must neither end nor do other work until NCCL has
 * cleaned up the job, or an abort has finished.
 */
final class AbortableComm extends CudaResource {
  /** How long a thread waits for an abort. After that, the abort continues in the background. */
  private static final Duration ABORT_WAIT = Duration.ofSeconds(10);

  /** The shorter wait for when the abort is stuck behind a call on a blocking communicator. */
  private static final Duration BLOCKED_ABORT_WAIT = Duration.ofSeconds(1);

  private final MemorySegment comm;
  private final boolean owned;
  final Duration timeout;

  /**
   * The context in which the destroy or the abort runs. Either can outlast the caller's context, so
   * an owned communicator retains the primary context, which is the one that NCCL works in.
   */
  private final CudaContext freeingContext;

  /** Held from the start of an operation until NCCL no longer reports it in progress. */
  private final ReentrantLock operationLock = new ReentrantLock();

  /** Held during each native call. It is released between polls, so that an abort can run. */
  private final ReentrantLock nativeCallLock = new ReentrantLock();

  /**
   * Holds out-parameters and configurations, which NCCL's own threads may access at any time until
   * the communicator is freed.
   */
  final Arena asyncArena;

  private final AtomicReference<@Nullable Throwable> abortCause = new AtomicReference<>();
  private final CompletableFuture<Boolean> abortDone = new CompletableFuture<>();

  /** How long {@link #leave} waits for ncclCommDestroy. Null if the close is an ordinary one. */
  private volatile @Nullable Duration leaveWait;

  private volatile boolean ended;

  /** Guarded by {@link #nativeCallLock}. */
  private boolean freed;

  AbortableComm(
      CudaContext context, MemorySegment comm, boolean owned, Duration timeout, Arena asyncArena) {
    super(context, true);
    this.comm = comm;
    this.owned = owned;
    this.timeout = timeout;
    this.asyncArena = asyncArena;
    this.freeingContext = owned ? CudaContext.retainPrimary(context.gpu()) : context;
  }

  static boolean isFailure(int status) {
    return status != nccl_h.ncclSuccess() && status != nccl_h.ncclInProgress();
  }

  boolean isAborted() {
    return abortCause.get() != null;
  }

  MemorySegment requireUsable() {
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
  void callAndAwait(
      NcclDeadline deadline, ToIntFunction<MemorySegment> call, BooleanSupplier finished) {
    Supplier<Boolean> operation =
        () -> {
          // Some calls return ncclSuccess while they are in progress, so only a poll can tell.
          abortingOnFailure(() -> invoke(deadline.call, call));
          awaitCompletion(deadline, finished);
          return true;
        };
    operationLock.lock();
    try {
      if (owned) {
        var _ = deadline.onOneOsThread(operation);
      } else {
        // A borrowed communicator may block, so call it on a thread that the timeout can abandon.
        abortingOnFailure(() -> deadline.await(OsThread.onHelperThread(operation)));
      }
    } finally {
      operationLock.unlock();
    }
  }

  /**
   * Polls until no call is in progress and a condition holds, and then has NCCL clean up the call's
   * job. This must run on the OS thread that made the call.
   */
  void awaitCompletion(NcclDeadline deadline, BooleanSupplier finished) {
    try {
      poll(deadline, () -> state(deadline.call) == nccl_h.ncclSuccess() && finished.getAsBoolean());
      // Before NCCL 2.26, a poll does not clean up the finished job, but any other call does.
      abortingOnFailure(() -> query("ncclCommCount", nccl_h::ncclCommCount));
    } finally {
      awaitAbort();
    }
  }

  /** Polls until queued GPU work is done, and throws if the communicator fails meanwhile. */
  void awaitWork(NcclDeadline deadline, BooleanSupplier done) {
    poll(
        deadline,
        () -> {
          boolean finished = done.getAsBoolean();
          // Check for errors last: a failure or an abort also ends the work, with wrong data.
          state(deadline.call);
          return finished;
        });
  }

  /** Returns the communicator's asynchronous error, if any. */
  Optional<NcclException> asyncError() {
    try {
      state("ncclCommGetAsyncError");
      return Optional.empty();
    } catch (NcclException e) {
      return Optional.of(e);
    }
  }

  /** Throws, without aborting, if a caller's communicator has failed or has a call in progress. */
  void checkReady() {
    if (state("ncclCommGetAsyncError") == nccl_h.ncclInProgress()) {
      throw new IllegalArgumentException(
          "The communicator has a call in progress. Poll ncclCommGetAsyncError until it ends.");
    }
  }

  /** Makes a call that returns an int through a pointer, and never waits. */
  int query(String name, ToIntBiFunction<MemorySegment, MemorySegment> call) {
    return OutParameters.ofInt(out -> invoke(name, handle -> call.applyAsInt(handle, out)));
  }

  /** Refuses further calls at once, and aborts as soon as no other native call is running. */
  void abort(Throwable cause) {
    // The abort must wait for a running call, which on a blocking communicator may never return.
    Duration wait = !owned && nativeCallLock.isLocked() ? BLOCKED_ABORT_WAIT : ABORT_WAIT;
    if (!ended && abortCause.compareAndSet(null, cause)) {
      var _ =
          OsThread.onHelperThread(() -> free(nccl_h::ncclCommAbort))
              .whenComplete((_, _) -> abortDone.complete(true));
    }
    if (isAborted()) {
      abortDone.completeOnTimeout(false, wait.toSeconds(), TimeUnit.SECONDS).join();
    }
  }

  /** Closes the communicator, but waits for the host's other ranks for at most the given time. */
  void leave(Duration wait) {
    leaveWait = wait;
    close();
  }

  @Override
  protected void release() {
    operationLock.lock();
    try {
      if (context().failure().isPresent() && owned) {
        abort(context().failure().get());
      } else if (owned && !isAborted()) {
        finalizeAndDestroy();
      }
    } finally {
      operationLock.unlock();
      awaitAbort();
      ended = true;
    }
  }

  /**
   * Finalizes, which waits only for this rank's work, and then destroys, which may wait for the
   * host's other ranks.
   */
  private void finalizeAndDestroy() {
    try {
      callAndAwait(
          new NcclDeadline("ncclCommFinalize", timeout), nccl_h::ncclCommFinalize, () -> true);
      awaitDestroy(OsThread.onHelperThread(this::destroy));
    } catch (RuntimeException e) {
      boolean abortedElsewhere = isAborted() && e instanceof IllegalStateException;
      abort(e);
      if (!abortedElsewhere) {
        throw e;
      }
    }
  }

  /** Waits for ncclCommDestroy, which cannot be aborted and so outlives a wait that times out. */
  private void awaitDestroy(Future<?> destroy) {
    Duration wait = leaveWait;
    Duration limit = wait != null && wait.compareTo(timeout) < 0 ? wait : timeout;
    try {
      new NcclDeadline("ncclCommDestroy", limit).await(destroy);
    } catch (NcclTimeoutException e) {
      if (wait == null) {
        throw NcclTimeoutException.ofDestroy(timeout);
      }
    }
  }

  private int destroy() {
    nativeCallLock.lock();
    try {
      var _ = requireUsable();
      ended = true;
      int status = free(nccl_h::ncclCommDestroy);
      if (isFailure(status)) {
        throw NcclException.of(status, "ncclCommDestroy", MemorySegment.NULL);
      }
      return status;
    } finally {
      nativeCallLock.unlock();
    }
  }

  /** Frees the communicator with a destroy or an abort, unless it has been freed already. */
  private int free(ToIntFunction<MemorySegment> call) {
    nativeCallLock.lock();
    try {
      if (freed) {
        return nccl_h.ncclSuccess();
      }
      freed = true;
      try (var _ = owned ? freeingContext : null) {
        return freeingContext.call(() -> call.applyAsInt(comm));
      }
    } finally {
      nativeCallLock.unlock();
    }
  }

  /** Waits until an abort that has begun is done, or the aborting thread has stopped waiting. */
  private void awaitAbort() {
    if (isAborted()) {
      abortDone.join();
    }
  }

  /**
   * Returns ncclSuccess or ncclInProgress, or throws the communicator's asynchronous error. If
   * another thread is inside NCCL, this returns ncclInProgress without waiting.
   */
  private int state(String name) {
    if (!nativeCallLock.tryLock()) {
      requireUsable();
      return nccl_h.ncclInProgress();
    }
    try {
      int state = query("ncclCommGetAsyncError", nccl_h::ncclCommGetAsyncError);
      if (isFailure(state)) {
        throw NcclException.of(state, name, comm);
      }
      return state;
    } finally {
      nativeCallLock.unlock();
    }
  }

  private int invoke(String name, ToIntFunction<MemorySegment> call) {
    nativeCallLock.lock();
    try {
      MemorySegment handle = requireUsable();
      int status = context().call(() -> call.applyAsInt(handle));
      if (isFailure(status)) {
        throw NcclException.of(status, name, handle);
      }
      return status;
    } finally {
      nativeCallLock.unlock();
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
      // A blocking communicator survives a bad argument. A non-blocking one stays in that error.
      if (e.code() != nccl_h.ncclInvalidArgument() || isAborted() || asyncError().isPresent()) {
        abort(e);
      }
      throw e;
    }
  }
}
