package io.github.ulysses4j.collectives;

import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.cuda.Gpu;
import io.github.ulysses4j.bindings.nccl.Nccl;
import io.github.ulysses4j.bindings.nccl.NcclComm;
import io.github.ulysses4j.bindings.nccl.NcclException;
import io.github.ulysses4j.collectives.launch.FileRendezvous;
import io.github.ulysses4j.collectives.launch.LaunchEnvironment;
import io.github.ulysses4j.collectives.launch.MpiJob;
import io.github.ulysses4j.collectives.transport.ArgumentChecks;
import io.github.ulysses4j.collectives.transport.Transport;
import io.github.ulysses4j.collectives.transport.WorldFailure;
import io.github.ulysses4j.collectives.transport.WorldHealth;
import io.github.ulysses4j.collectives.transport.link.LinkTransport;
import io.github.ulysses4j.collectives.transport.nccl.NcclChannel;
import io.github.ulysses4j.collectives.transport.nccl.NcclTransport;
import io.github.ulysses4j.collectives.transport.thread.ThreadWorld;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.UUID;
import java.util.function.Supplier;
import java.util.stream.Stream;

/**
 * Joins a world whose ranks are processes: over MPI, NCCL or a caller's own {@link Link}.
 *
 * {@snippet :
 * try (var world = Processes.defaults().withTimeout(Duration.ofMinutes(2)).fromEnvironment()) {
 *   world.allReduce(values).await(); // queued: the host does not wait
 *   world.synchronize();             // it has succeeded
 * }
 * }
 *
 * <p>Every rank makes the same call here, which blocks until all have, and throws {@link
 * RankFailedException} if one does not come within the timeout. The caller closes the resulting
 * communicator, and after that any device that it passed in. For NCCL, that device must be in its
 * GPU's primary context.
 *
 * <p>An instance is an immutable set of options, which any thread may use.
 */
public final class Processes {
  private final Duration timeout;
  private final Duration startTimeout;
  private final DeviceChoice choice;

  /** Which kind of device {@link #fromEnvironment()} opens. */
  private enum DeviceChoice {
    EITHER,
    CPU,
    GPU
  }

  Processes(Duration timeout, Duration startTimeout) {
    this(timeout, startTimeout, DeviceChoice.EITHER);
  }

  private Processes(Duration timeout, Duration startTimeout, DeviceChoice choice) {
    this.timeout = timeout;
    this.startTimeout = startTimeout;
    this.choice = choice;
  }

  /** Returns the default options. */
  public static Processes defaults() {
    return new Processes(Ranks.DEFAULT_TIMEOUT, Ranks.DEFAULT_TIMEOUT);
  }

  /**
   * Returns a copy with another limit on waiting for a peer; the default is 10 minutes, and all
   * ranks need the same. Over NCCL the time counts from when this rank's GPU reaches a call. Over
   * MPI or a link it limits how long a peer may send no heartbeat, and how long all ranks may do no
   * work, so a peer may compute for longer than the timeout. MPI always gets at least a minute to
   * start.
   */
  public Processes withTimeout(Duration timeout) {
    return new Processes(ArgumentChecks.checkTimeout(timeout), timeout, choice);
  }

  /** Returns a copy whose {@link #fromEnvironment()} uses the CPU, even where there are GPUs. */
  public Processes withCpu() {
    return new Processes(timeout, startTimeout, DeviceChoice.CPU);
  }

  /** Returns a copy whose {@link #fromEnvironment()} throws where there is no GPU. */
  public Processes withGpu() {
    return new Processes(timeout, startTimeout, DeviceChoice.GPU);
  }

  /**
   * Joins the job that {@code mpirun}, {@code srun} or {@code torchrun} started. With no launcher,
   * it returns a world of one. The result owns its device: the GPU of this process's local rank, or
   * else the CPU.
   *
   * <p>CPU ranks communicate over MPI, which {@code torchrun} does not offer. GPUs use NCCL; under
   * {@code mpirun}, ranks that share a GPU or lack NCCL use MPI instead, through host memory.
   *
   * <p>Under {@code mpirun}, MPI delivers NCCL's unique id. Under the other launchers, the ranks
   * meet in the directory that the variable {@code ULYSSES4J_RENDEZVOUS_DIR} names. By default that
   * is the temporary directory on one host, and the working directory on several.
   *
   * <p>MPI is initialised if the program has not done so, and is then finalised when the JVM exits,
   * provided that every world is closed and none has failed.
   *
   * @throws IllegalStateException if the variables make no sense, or CPU ranks have no MPI
   */
  public Communicator fromEnvironment() {
    return fromEnvironment(System.getenv());
  }

  /**
   * As {@link #fromEnvironment()}, but on a device that stays the caller's, and always over MPI.
   * For NCCL, pass the result to {@link #connect(CudaDevice, Communicator)}.
   */
  public Communicator fromEnvironment(Device device) {
    Objects.requireNonNull(device, "device");
    return LaunchEnvironment.from(System.getenv())
        .filter(launch -> launch.size() > 1)
        .map(launch -> new Communicator(mpiJob(launch).open(device, false, timeout)))
        .orElseGet(() -> alone(device, false));
  }

  /** Returns a new id, for one rank to make and the caller to deliver to {@link #connect}. */
  public static byte[] newNcclId() {
    return Nccl.uniqueId();
  }

  /** Joins with the same {@link #newNcclId} on every rank. An id serves one world. */
  public Communicator connect(CudaDevice device, int rank, int size, byte[] id) {
    return new Communicator(start(device, rank, size, id), device, false);
  }

  /**
   * Joins through short-lived files in a directory that every rank can write.
   *
   * @param job the same on every rank, and different from that of any job that starts in this
   *     directory at the same time. The name of a job that has ended may be used again
   */
  public Communicator connect(CudaDevice device, int rank, int size, Path directory, String job) {
    NcclChannel.checkDevice(device);
    return connect(device, rank, size, shareNcclId(directory, job, rank, size));
  }

  /**
   * Joins over a caller's own transport, with a device of any kind; a GPU's tensors pass through
   * host memory. This does not wait for the other ranks, which must use the same timeout. The
   * caller keeps the link until the result is closed.
   */
  public Communicator connect(Device device, Link link) {
    Objects.requireNonNull(device, "device");
    return new Communicator(LinkTransport.open(device, link, timeout), device, false);
  }

  /**
   * Connects the ranks of another communicator over NCCL. That communicator delivers NCCL's id, and
   * stays the caller's.
   */
  public Communicator connect(CudaDevice device, Communicator through) {
    return connect(device, through.rank(), through.size(), shareNcclId(through, device));
  }

  /**
   * Uses a caller's {@code ncclComm_t}, made on this device's GPU with the copy of NCCL that {@link
   * Nccl#library} names. The caller may go on using it whenever all of the result's calls have been
   * awaited.
   *
   * <p>The library never finalizes or destroys the {@code ncclComm_t}, but it aborts it after a
   * failure, because only {@code ncclCommAbort} releases a GPU that waits for a lost peer. The
   * abort also frees it. So it is gone if this method throws {@link RankFailedException}, or if
   * {@link Communicator#checkHealthy} throws after the result is closed. Otherwise the caller
   * destroys it.
   */
  public Communicator adopt(CudaDevice device, MemorySegment ncclComm) {
    NcclChannel.checkDevice(device);
    NcclComm comm = NcclComm.borrow(device.context(), ncclComm, startTimeout);
    return new Communicator(open(device, comm.rank(), comm.size(), () -> comm), device, false);
  }

  Communicator fromEnvironment(Map<String, String> variables) {
    Optional<LaunchEnvironment> found =
        LaunchEnvironment.from(variables).filter(launch -> launch.size() > 1);
    boolean onGpu =
        choice == DeviceChoice.GPU || (choice == DeviceChoice.EITHER && CudaDevice.count() > 0);
    if (found.isEmpty()) {
      return alone(onGpu ? CudaDevice.open(0) : Device.openCpu(), true);
    }
    LaunchEnvironment launch = found.get();
    if (launch.launcher().isMpi() && choice != DeviceChoice.CPU) {
      return onGpusIfAllHaveOne(launch, onGpu);
    }
    if (!onGpu) {
      return new Communicator(mpiJob(launch).open(Device.openCpu(), true, timeout));
    }
    CudaDevice device = CudaDevice.open(launch.gpuAmong(Cuda.deviceCount()));
    return overNccl(
        device,
        launch.rank(),
        launch.size(),
        () -> shareNcclId(launch.directory(), launch.job(), launch.rank(), launch.size()));
  }

  private Communicator alone(Device device, boolean ownsDevice) {
    var world = new ThreadWorld(List.of(device), timeout, new WorldHealth(), List.of());
    return new Communicator(world.connect(0), device, ownsDevice);
  }

  private Communicator onGpusIfAllHaveOne(LaunchEnvironment launch, boolean onGpu) {
    MpiJob job = mpiJob(launch);
    try (Communicator overMpi =
        new Communicator(job.open(Device.openCpu(), true, mpiStartTimeout()))) {
      try {
        int ordinal = onGpu ? launch.localRank() % Math.max(1, Cuda.deviceCount()) : -1;
        // Every rank learns every GPU, so all choose the same transport.
        long[][] gpus =
            overMpi.allGatherLongs(onGpu ? describe(Cuda.device(ordinal)) : new long[0]);
        if (Stream.of(gpus).anyMatch(gpu -> gpu.length == 0)) {
          return new Communicator(job.open(Device.openCpu(), true, timeout));
        }
        CudaDevice device = CudaDevice.open(ordinal);
        long distinctWithNccl =
            Stream.of(gpus).filter(gpu -> gpu[0] == 1).map(Arrays::toString).distinct().count();
        if (distinctWithNccl < gpus.length) {
          return new Communicator(job.open(device, true, timeout));
        }
        var withLongStart = new Processes(timeout, mpiStartTimeout());
        Communicator world =
            withLongStart.overNccl(
                device, overMpi.rank(), overMpi.size(), () -> shareNcclId(overMpi, device));
        job.watch(world.endpoint);
        return world;
      } catch (Throwable e) {
        overMpi.abort(e);
        throw e;
      }
    }
  }

  /** Returns 1 if this process can load NCCL, or else 0, and then the GPU's UUID. */
  private static long[] describe(Gpu gpu) {
    UUID id = gpu.uuid();
    long hasNccl = Nccl.isAvailable() ? 1 : 0;
    return new long[] {hasNccl, id.getMostSignificantBits(), id.getLeastSignificantBits()};
  }

  private MpiJob mpiJob(LaunchEnvironment launch) {
    if (launch.mpiFamilies().isEmpty()) {
      throw new IllegalStateException(
          ("This is rank %d of %d, but its launcher offers no MPI, which ranks on the CPU need."
                  + " Start the job with mpirun or srun --mpi=pmix, or give each rank a GPU.")
              .formatted(launch.rank(), launch.size()));
    }
    return MpiJob.join(launch, timeout, mpiStartTimeout());
  }

  private Duration mpiStartTimeout() {
    return startTimeout.compareTo(MpiJob.SHORTEST_START) > 0 ? startTimeout : MpiJob.SHORTEST_START;
  }

  /** The result owns the device. If connecting fails, this closes the device. */
  private Communicator overNccl(CudaDevice device, int rank, int size, Supplier<byte[]> id) {
    try {
      return new Communicator(start(device, rank, size, id.get()), device, true);
    } catch (Throwable e) {
      try (device) {
        throw e;
      }
    }
  }

  private static byte[] shareNcclId(Communicator through, CudaDevice device) {
    byte[] id = {};
    try {
      NcclChannel.checkDevice(device);
      Nccl.library();
      if (through.rank() == 0) {
        id = newNcclId();
      }
    } catch (RuntimeException e) {
      through.abort(e);
      throw e;
    }
    return through.broadcastBytes(id, 0);
  }

  private byte[] shareNcclId(Path directory, String job, int rank, int size) {
    ArgumentChecks.checkRankAndSize(rank, size);
    Nccl.library();
    var rendezvous = new FileRendezvous(directory, job, size, startTimeout);
    if (rank > 0) {
      return rendezvous.fetch(rank);
    }
    byte[] id = newNcclId();
    rendezvous.offer(id);
    return id;
  }

  private Transport start(CudaDevice device, int rank, int size, byte[] id) {
    ArgumentChecks.checkRankAndSize(rank, size);
    NcclChannel.checkDevice(device);
    return open(
        device, rank, size, () -> NcclComm.init(device.context(), id, rank, size, startTimeout));
  }

  private Transport open(CudaDevice device, int rank, int size, Supplier<NcclComm> start) {
    try {
      return NcclTransport.open(device, start.get(), timeout);
    } catch (NcclException e) {
      String message = "Rank %d of %d could not connect: %s".formatted(rank, size, e.getMessage());
      throw new WorldFailure(WorldFailure.UNKNOWN_RANK, message, e).toException();
    }
  }
}
