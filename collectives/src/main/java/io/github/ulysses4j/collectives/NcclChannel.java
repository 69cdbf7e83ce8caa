package io.github.ulysses4j.collectives;

import io.github.ulysses4j.bindings.nccl.NcclComm;
import io.github.ulysses4j.bindings.nccl.NcclType;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Tensor;
import java.time.Duration;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.stream.Stream;

/**
 * One rank's use of NCCL. All of its groups send and receive through the world's one communicator,
 * on the device's communication stream; peers here are world ranks. It owns the {@link NcclComm}
 * object. One thread at a time launches; any may check results.
 */
final class NcclChannel implements AutoCloseable {
  private static final System.Logger LOG = System.getLogger(Communicator.class.getName());

  private final NcclComm comm;
  private final CudaDevice stream;
  private final WorldHealth health;
  private final NcclWatchdog flights;

  /** The timeout is how long a round may run on the GPU. */
  NcclChannel(CudaDevice device, NcclComm comm, WorldHealth health, Duration timeout) {
    this.comm = comm;
    this.stream = device.communication();
    this.health = health;
    this.flights = new NcclWatchdog(comm, health, timeout);
  }

  /**
   * Connects all pairs of ranks, and runs work that may wait for this process's NCCL kernels while
   * that is safe. If this throws, the communicator has been aborted.
   */
  static <T> T warmUp(CudaDevice device, NcclComm comm, Supplier<T> allocations) {
    try (var _ = new NcclWarmup(device, comm)) {
      return allocations.get();
    } catch (Throwable e) {
      try (comm) {
        comm.abort();
      }
      throw e;
    }
  }

  NcclComm comm() {
    return comm;
  }

  NcclWatchdog flights() {
    return flights;
  }

  /** Queues what {@code ahead} does, and then the views as one group, as one watched round. */
  void launch(
      List<Transfer> sends,
      List<Transfer> receives,
      Supplier<WorldFailure> onTimeout,
      Consumer<InFlightRound> ahead) {
    health.check();
    var flight = new InFlightRound(stream, onTimeout);
    flights.add(flight);
    try {
      ahead.accept(flight);
      move(withElements(sends), withElements(receives));
      flight.markLaunched();
    } catch (RuntimeException e) {
      throw flights.failFor(e).toException();
    }
  }

  /** For after the rank's calls have ended. It waits no longer than NCCL's timeout. */
  @Override
  public void close() {
    try (comm) {
      flights.close();
      // Closing could wait for this host's other ranks, which may have work left among themselves.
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
