package io.github.ulysses4j.collectives.launch;

import static java.lang.System.Logger.Level.WARNING;

import io.github.ulysses4j.bindings.mpi.Mpi;
import io.github.ulysses4j.bindings.mpi.MpiComm;
import io.github.ulysses4j.bindings.mpi.MpiFamily;
import io.github.ulysses4j.collectives.Processes;
import io.github.ulysses4j.collectives.RankFailedException;
import io.github.ulysses4j.collectives.queue.GroupEndpoint;
import io.github.ulysses4j.collectives.transport.StallMessages;
import io.github.ulysses4j.collectives.transport.ThreadSupport;
import io.github.ulysses4j.collectives.transport.WorldFailure;
import io.github.ulysses4j.collectives.transport.link.LinkTransport;
import io.github.ulysses4j.memory.Device;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.jspecify.annotations.Nullable;

/**
 * This process's part in an MPI job, from its first world to its exit. Worlds share one MPI
 * communicator, and each world has its own tag. Any thread may use it.
 *
 * <p>{@code MPI_Finalize} waits for every rank without limit, and a launcher ends the whole job
 * when a process exits without it. So if this class initialised MPI, it keeps one extra world, the
 * <i>lifeline</i>, open until the process exits. MPI is finalised only after all ranks have met in
 * the lifeline with nothing failed. The ranks also meet there whenever they open a world, so a rank
 * that exits between two worlds is noticed at once.
 */
public final class MpiJob {
  /**
   * The least time that MPI gets to start. Starting many JVMs and MPI takes seconds, which may be
   * longer than the timeout for calls.
   */
  public static final Duration SHORTEST_START = Duration.ofSeconds(60);

  private static final System.Logger LOG = System.getLogger(Processes.class.getName());

  /** The highest tag that every MPI allows. The lifeline has tag 0. */
  private static final int LAST_TAG = 32767;

  /**
   * MPI must be initialised and finalised by the same thread. A thread of its own also lets a
   * caller stop waiting at the timeout.
   */
  private static final ExecutorService INIT_THREAD =
      Executors.newSingleThreadExecutor(task -> ThreadSupport.daemon("mpi", task));

  /**
   * Runs the lifeline's meetings. These have no timeout while the peers are alive, so only the
   * shutdown hook may wait for one.
   */
  private static final ExecutorService LIFELINE_THREAD =
      Executors.newSingleThreadExecutor(task -> ThreadSupport.daemon("mpi-lifeline", task));

  private static @Nullable MpiJob current;
  private static @Nullable String startFailure;

  private final Mpi mpi;
  final MpiComm comm;
  private final boolean initializedHere;
  private final List<GroupEndpoint> worlds = new CopyOnWriteArrayList<>();
  private @Nullable LinkTransport lifeline;
  private int tag;

  private MpiJob(Mpi mpi, LaunchEnvironment launch) {
    this.mpi = mpi;
    this.initializedHere = !mpi.isInitialized();
    if (initializedHere) {
      mpi.initialize();
    } else if (!mpi.allowsConcurrentCalls()) {
      LOG.log(
          WARNING,
          "This program has initialised MPI without MPI_THREAD_MULTIPLE, so it must not call MPI"
              + " itself while a communicator is open.");
    }
    this.comm = mpi.duplicateWorld();
    if (comm.size != launch.size()) {
      throw new IllegalStateException(
          ("The launcher started %d processes, but %s sees %d, so it belongs to another launcher."
                  + " Set ULYSSES4J_MPI_LIBRARY to the launcher's own library.")
              .formatted(launch.size(), mpi.library(), comm.size));
    }
  }

  /** Joins on the first call, which waits for every rank. */
  public static synchronized MpiJob join(
      LaunchEnvironment launch, Duration timeout, Duration startTimeout) {
    if (startFailure != null) {
      throw new IllegalStateException(
          "MPI failed to start in this process before: " + startFailure);
    }
    if (current == null) {
      Mpi mpi = Mpi.load(launch.mpiFamilies().toArray(MpiFamily[]::new));
      try {
        current = onInitThread(() -> new MpiJob(mpi, launch), startTimeout, "start", launch.rank());
      } catch (RuntimeException e) {
        startFailure = e.toString();
        throw e;
      }
      if (current.initializedHere) {
        current.finishAtExit(timeout, startTimeout);
      }
    }
    return current;
  }

  /** Every rank opens its worlds in the same order. */
  public synchronized GroupEndpoint open(Device device, boolean ownsDevice, Duration timeout) {
    if (mpi.isFinalized()) {
      throw new IllegalStateException("MPI is finalised. Close the last communicator before that.");
    }
    tag = tag % LAST_TAG + 1;
    var transport = LinkTransport.open(device, new MpiLink(comm, comm.size, tag), timeout);
    var world = new GroupEndpoint(transport, device, ownsDevice);
    watch(world);
    if (lifeline != null) {
      var _ = meet(lifeline, "a new world").whenComplete((_, e) -> abortIfFailed(world, e));
    }
    return world;
  }

  private static CompletableFuture<?> meet(LinkTransport lifeline, String purpose) {

    return CompletableFuture.runAsync(() -> lifeline.meet(purpose), LIFELINE_THREAD);
  }

  private static void abortIfFailed(GroupEndpoint world, @Nullable Throwable failure) {
    if (failure != null) {
      world.abort(ThreadSupport.unwrap(failure));
    }
  }

  /** Registers a world. MPI is not finalised if a registered world has failed or is still open. */
  public void watch(GroupEndpoint world) {
    worlds.removeIf(MpiJob::hasEndedWell);
    worlds.add(world);
  }

  private synchronized void finishAtExit(Duration timeout, Duration limit) {
    var lifeline = LinkTransport.open(Device.cpu(), new MpiLink(comm, comm.size, 0), timeout);
    lifeline.stayBusy();
    this.lifeline = lifeline;
    Runtime.getRuntime()
        .addShutdownHook(new Thread(() -> exit(lifeline, limit), "ulysses4j-mpi-exit"));
  }

  private void exit(LinkTransport lifeline, Duration limit) {
    if (!worlds.stream().allMatch(MpiJob::hasEndedWell)) {
      var cause = new IllegalStateException("its process exits with a world open or failed");
      worlds.stream().filter(world -> !world.isClosed()).forEach(world -> world.abort(cause));
      lifeline.abort(cause);
      lifeline.close();
      return;
    }
    try {
      try {
        meet(lifeline, "exit").join();
      } finally {
        lifeline.close();
      }
      if (!MpiLink.isHalted() && !mpi.isFinalized()) {
        onInitThread(Executors.callable(mpi::finish), limit, "finish", comm.rank);
      }
    } catch (RankFailedException | CompletionException e) {
      // The launcher will now kill the peers. Exit with status 1, because after a status of 0
      // MPICH's launcher would report success.
      Thread hook = Thread.currentThread();
      hook.getUncaughtExceptionHandler().uncaughtException(hook, ThreadSupport.unwrap(e));
      Runtime.getRuntime().halt(1);
    }
  }

  private static boolean hasEndedWell(GroupEndpoint world) {
    try {
      boolean closed = world.isClosed(); // read first, or the world could fail and close in between
      world.checkHealthy();
      return closed;
    } catch (RankFailedException e) {
      return false;
    }
  }

  private static <T> T onInitThread(Callable<T> work, Duration limit, String verb, int rank) {
    try {
      return INIT_THREAD
          .submit(work)
          .get(TimeUnit.NANOSECONDS.convert(limit), TimeUnit.NANOSECONDS);
    } catch (ExecutionException e) {
      throw e.getCause() instanceof RuntimeException cause ? cause : new IllegalStateException(e);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw WorldFailure.thrownBy(rank, e).toException();
    } catch (TimeoutException e) {
      String message =
          ("Rank %d timed out: MPI did not %s within %s s, so a peer is dead or late."
                  + " If such a pause is expected, raise the timeout.")
              .formatted(rank, verb, StallMessages.seconds(limit));
      throw new WorldFailure(WorldFailure.UNKNOWN_RANK, message, e).toException();
    }
  }
}
