package io.github.ulysses4j.collectives;

import io.github.ulysses4j.bindings.nccl.Nccl;
import io.github.ulysses4j.bindings.nccl.NcclComm;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Moves a thread's matched views with NCCL. Both ends of each match launch it. */
final class NcclCarrier implements Carrier {
  /** For NCCL's own host work, such as its start. No rank can be late for that. */
  private static final Duration NCCL_TIMEOUT = Duration.ofMinutes(5);

  /** A launched round can only be waiting for a peer's earlier work on its GPU. */
  private static final Duration NO_DEADLINE = ChronoUnit.FOREVER.getDuration();

  private final NcclLink link;

  private NcclCarrier(NcclLink link) {
    this.link = link;
  }

  /** Starts NCCL on every device at once. If one fails, all are closed again. */
  static List<Carrier> connect(List<Device> devices, Health health) {
    List<CudaDevice> gpus = devices.stream().map(NcclCarrier::asGpu).toList();
    byte[] id = Nccl.uniqueId();
    @Nullable NcclLink[] links = new NcclLink[gpus.size()];
    List<Thread> threads =
        IntStream.range(0, gpus.size())
            .mapToObj(
                rank ->
                    Thread.ofPlatform()
                        .name("ulysses4j-connect-" + rank)
                        .daemon()
                        .start(() -> links[rank] = open(gpus, id, rank, health)))
            .toList();
    health.onFailure(() -> threads.forEach(Thread::interrupt));
    for (Thread thread : threads) {
      Waits.despiteInterrupts(
          thread::join,
          interrupt -> health.fail(Failure.thrownBy(Failure.UNKNOWN_RANK, interrupt)));
    }
    if (health.hasFailed()) {
      Arrays.stream(links).filter(Objects::nonNull).forEach(NcclLink::close);
      health.check();
    }
    return Arrays.stream(links).<Carrier>map(NcclCarrier::new).toList();
  }

  @Override
  public void carry(Posting own, List<Match> batch) {
    List<Match> incoming = own.incoming(batch);
    // A kernel that spun until its peers' work was done would take SMs from this rank's.
    own.handover.awaitWrites(
        incoming.stream().map(match -> match.sender().handover).distinct().toList());
    link.launch(
        batch.stream()
            .filter(match -> match.sender() == own)
            .map(match -> new Transfer(match.receiver().rank, match.source(), false))
            .toList(),
        incoming.stream()
            .map(match -> new Transfer(match.sender().rank, match.target(), false))
            .toList(),
        () -> new Failure(own.rank, "Rank %d never ended its transfers.".formatted(own.rank)),
        _ -> {});
  }

  @Override
  public void checkResults() {
    link.flights().checkResults();
  }

  @Override
  public void close() {
    link.close();
  }

  private static @Nullable NcclLink open(
      List<CudaDevice> gpus, byte[] id, int rank, Health health) {
    CudaDevice gpu = gpus.get(rank);
    try {
      var comm = NcclComm.init(gpu.context(), id, rank, gpus.size(), NCCL_TIMEOUT);
      return NcclLink.open(gpu, comm, health, NO_DEADLINE);
    } catch (RuntimeException | Error e) {
      String message =
          ("Rank %d could not start NCCL on %s: %s"
                  + " NCCL needs a GPU for each rank; without withNccl, ranks can share one.")
              .formatted(rank, gpu, e.getMessage());
      health.fail(new Failure(rank, message, e));
      return null;
    }
  }

  private static CudaDevice asGpu(Device device) {
    if (device instanceof CudaDevice gpu) {
      return gpu;
    }
    throw new IllegalArgumentException(
        "A rank's device is %s, but NCCL needs a CudaDevice. Leave out withNccl or withDevices."
            .formatted(device));
  }
}
