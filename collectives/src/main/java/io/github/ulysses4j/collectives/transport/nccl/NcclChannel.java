package io.github.ulysses4j.collectives.transport.nccl;

import io.github.ulysses4j.bindings.cuda.CudaContext;
import io.github.ulysses4j.bindings.nccl.Nccl;
import io.github.ulysses4j.bindings.nccl.NcclComm;
import io.github.ulysses4j.bindings.nccl.NcclType;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.transport.GpuChannel;
import io.github.ulysses4j.collectives.transport.ThreadSupport;
import io.github.ulysses4j.collectives.transport.Transfer;
import io.github.ulysses4j.collectives.transport.WorldFailure;
import io.github.ulysses4j.collectives.transport.WorldHealth;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * One rank's use of NCCL. All of its groups send and receive through the world's one communicator,
 * on the device's communication stream; peers here are world ranks. It owns the {@link NcclComm}
 * object. One thread at a time launches; any may check results.
 */
public final class NcclChannel implements GpuChannel {
  private static final System.Logger LOG = System.getLogger(Communicator.class.getName());

  /** Limits NCCL's own host work between threads, such as its start. No rank can be late for it. */
  private static final Duration THREADS_NCCL_TIMEOUT = Duration.ofMinutes(5);

  final NcclComm comm;
  private final CudaDevice stream;
  final WorldHealth health;
  final Duration timeout;
  final NcclWatchdog watchdog;

  /** The timeout is how long a round may run on the GPU. */
  NcclChannel(CudaDevice device, NcclComm comm, WorldHealth health, Duration timeout) {
    this.comm = comm;
    this.stream = device.communication();
    this.health = health;
    this.timeout = timeout;
    this.watchdog = new NcclWatchdog(comm, health, timeout);
  }

  /** Starts NCCL for ranks that are threads, all at once. If one fails, all are closed again. */
  public static List<NcclChannel> connectThreads(
      List<Device> devices, WorldHealth health, Duration timeout) {
    List<CudaDevice> gpus = devices.stream().map(NcclChannel::checkDevice).toList();
    byte[] id = Nccl.uniqueId();
    @Nullable NcclChannel[] channels = new NcclChannel[gpus.size()];
    List<Thread> threads = new ArrayList<>();
    for (int i = 0; i < gpus.size(); i++) {
      int rank = i;
      Runnable open = () -> channels[rank] = openThread(gpus, id, rank, health, timeout);
      threads.add(ThreadSupport.daemon("connect-" + rank, open));
      threads.getLast().start();
    }
    health.onFailure(() -> threads.forEach(Thread::interrupt));
    for (Thread thread : threads) {
      ThreadSupport.despiteInterrupts(
          thread::join, e -> health.fail(WorldFailure.thrownBy(WorldFailure.UNKNOWN_RANK, e)));
    }
    List<NcclChannel> opened = Arrays.stream(channels).filter(Objects::nonNull).toList();
    if (health.hasFailed()) {
      opened.forEach(NcclChannel::close);
      health.check();
    }
    return opened;
  }

  private static @Nullable NcclChannel openThread(
      List<CudaDevice> gpus, byte[] id, int rank, WorldHealth health, Duration timeout) {
    CudaDevice gpu = gpus.get(rank);
    try {
      var comm = NcclComm.init(gpu.context(), id, rank, gpus.size(), THREADS_NCCL_TIMEOUT);
      return NcclWarmup.run(gpu, comm, () -> new NcclChannel(gpu, comm, health, timeout));
    } catch (Throwable e) {
      String message =
          ("Rank %d could not start NCCL on %s: %s"
                  + " NCCL needs a GPU for each rank; without withNccl, ranks can share one.")
              .formatted(rank, gpu, e.getMessage());
      health.fail(new WorldFailure(rank, message, e));
      return null;
    }
  }

  /** NCCL calls cudaSetDevice on threads of its own, which makes the primary context current. */
  public static CudaDevice checkDevice(Device device) {
    if (!(device instanceof CudaDevice gpu)) {
      throw new IllegalArgumentException(
          "A rank's device is %s, but NCCL needs a CudaDevice. Leave out withNccl or withDevices."
              .formatted(device));
    }
    try (CudaContext primary = CudaContext.retainPrimary(gpu.gpu())) {
      if (!primary.isSameAs(gpu.context())) {
        throw new IllegalArgumentException(
            ("The device %s is in a context of its own, but NCCL works only in the primary one."
                    + " Open it on a stream of that context, or use Ranks without withNccl.")
                .formatted(gpu));
      }
    }
    return gpu;
  }

  @Override
  public void launch(
      List<Transfer> sends, List<Transfer> receives, Supplier<WorldFailure> onTimeout) {
    launch(sends, receives, onTimeout, _ -> {});
  }

  @Override
  public void checkResults() {
    watchdog.checkResults();
  }

  /**
   * Runs {@code queueFirst}, and then queues the views as one NCCL group. The watchdog follows both
   * as one round.
   */
  void launch(
      List<Transfer> sends,
      List<Transfer> receives,
      Supplier<WorldFailure> onTimeout,
      Consumer<InFlightRound> queueFirst) {
    health.check();
    var round = new InFlightRound(stream, onTimeout);
    watchdog.add(round);
    try {
      queueFirst.accept(round);
      move(withElements(sends), withElements(receives));
      round.markLaunched();
    } catch (RuntimeException e) {
      throw watchdog.failWith(e).toException();
    }
  }

  /** Waits no longer than NCCL's timeout. */
  @Override
  public void close() {
    try (comm) {
      watchdog.close();
      // A plain close could wait for this host's other ranks, which may still be communicating.
      comm.leave();
    } catch (RuntimeException e) {
      LOG.log(System.Logger.Level.WARNING, "NCCL did not shut down cleanly.", e);
    }
  }

  private void move(List<Transfer> sends, List<Transfer> receives) {
    List<Tensor> used =
        Stream.concat(sends.stream(), receives.stream()).map(Transfer::view).toList();
    stream.submit(
        used,
        queue ->
            comm.group(
                group -> {
                  for (Transfer send : sends) {
                    long from = stream.addressOf(send.view());
                    group.send(from, send.view().byteSize(), NcclType.UINT8, send.peer(), queue);
                  }
                  for (Transfer each : receives) {
                    long to = stream.addressOf(each.view());
                    group.receive(to, each.view().byteSize(), NcclType.UINT8, each.peer(), queue);
                  }
                }));
  }

  private static List<Transfer> withElements(List<Transfer> transfers) {
    return transfers.stream().filter(each -> each.view().elementCount() > 0).toList();
  }
}
