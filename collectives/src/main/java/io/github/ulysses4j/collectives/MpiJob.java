package io.github.ulysses4j.collectives;

import static java.lang.System.Logger.Level.WARNING;

import io.github.ulysses4j.bindings.mpi.Mpi;
import io.github.ulysses4j.bindings.mpi.MpiComm;
import io.github.ulysses4j.bindings.mpi.MpiFamily;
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
 * communicator, and each has the next tag. Any thread may use it.
 *
 * <p>{@code MPI_Finalize} waits for every rank without limit, and a launcher ends the whole job
 * when a process exits without it. So where MPI was initialised here, a <i>lifeline</i> world lasts
 * until the exit, and MPI is finalised only once all ranks have met in it with nothing failed. They
 * also meet there for each world, so a rank that exits between two is noticed at once.
 */
final class MpiJob {
  /** Starting many JVMs and MPI itself takes seconds that a timeout for calls need not cover. */
  static final Duration SHORTEST_START = Duration.ofSeconds(60);

  private static final System.Logger LOG = System.getLogger(Processes.class.getName());

  /** The highest tag that every MPI allows. The lifeline has tag 0. */
  private static final int LAST_TAG = 32767;

  /** MPI wants one thread for both ends of its life, and a caller must be able to give up on it. */
  private static final ExecutorService INIT_THREAD =
      Executors.newSingleThreadExecutor(task -> ThreadSupport.daemon("mpi", task));

  /** The lifeline waits for as long as the peers live, so only the exit may wait for it. */
  private static final ExecutorService LIFELINE_THREAD =
      Executors.newSingleThreadExecutor(task -> ThreadSupport.daemon("mpi-lifeline", task));

  private static @Nullable MpiJob current;
  private static @Nullable String startFailure;

  private final Mpi mpi;
  private final MpiComm comm;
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
    if (comm.size() != launch.size()) {
      throw new IllegalStateException(
          ("The launcher started %d processes, but %s sees %d, so it belongs to another launcher."
                  + " Set ULYSSES4J_MPI_LIBRARY to the launcher's own library.")
              .formatted(launch.size(), mpi.library(), comm.size()));
    }
  }

  /** Joins on the first call, which waits for every rank. */
  static synchronized MpiJob join(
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

  MpiComm comm() {
    return comm;
  }

  /** Every rank opens its worlds in the same order. */
  synchronized GroupEndpoint open(Device device, boolean ownsDevice, Duration timeout) {
    if (mpi.isFinalized()) {
      throw new IllegalStateException("MPI is finalised. Close the last communicator before that.");
    }
    tag = tag % LAST_TAG + 1;
    var transport = LinkTransport.open(device, new MpiLink(comm, comm.size(), tag), timeout);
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
      world.abort(unwrap(failure));
    }
  }

  private static Throwable unwrap(Throwable e) {
    return e instanceof CompletionException && e.getCause() != null ? e.getCause() : e;
  }

  /** Lets a world keep MPI from being finalised, by failing or by staying open. */
  void watch(GroupEndpoint world) {
    worlds.removeIf(MpiJob::hasEndedWell);
    worlds.add(world);
  }

  private synchronized void finishAtExit(Duration timeout, Duration limit) {
    var lifeline = LinkTransport.open(Device.cpu(), new MpiLink(comm, comm.size(), 0), timeout);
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
        onInitThread(Executors.callable(mpi::finish), limit, "finish", comm.rank());
      }
    } catch (RankFailedException | CompletionException e) {
      // The launcher will now kill the peers. After a status of 0, MPICH's would report success.
      Thread hook = Thread.currentThread();
      hook.getUncaughtExceptionHandler().uncaughtException(hook, unwrap(e));
      Runtime.getRuntime().halt(1);
    }
  }

  private static boolean hasEndedWell(GroupEndpoint world) {
    try {
      boolean closed = world.isClosed(); // first, or it could fail and close in between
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
