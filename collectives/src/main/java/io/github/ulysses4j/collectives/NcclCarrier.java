package io.github.ulysses4j.collectives;

import io.github.ulysses4j.bindings.nccl.Nccl;
import io.github.ulysses4j.bindings.nccl.NcclComm;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Moves a thread's matched views with NCCL. Both ends of each match launch it. */
final class NcclCarrier implements Carrier {
  /** For NCCL's own host work, such as its start. No rank can be late for that. */
  private static final Duration NCCL_TIMEOUT = Duration.ofMinutes(5);

  private final NcclChannel link;
  private final Duration timeout;

  private NcclCarrier(NcclChannel link, Duration timeout) {
    this.link = link;
    this.timeout = timeout;
  }

  /** Starts NCCL on every device at once. If one fails, all are closed again. */
  static List<Carrier> connect(List<Device> devices, WorldHealth health, Duration timeout) {
    List<CudaDevice> gpus = devices.stream().map(ArgumentChecks::checkFitForNccl).toList();
    byte[] id = Nccl.uniqueId();
    @Nullable NcclChannel[] links = new NcclChannel[gpus.size()];
    List<Thread> threads =
        IntStream.range(0, gpus.size())
            .mapToObj(
                rank ->
                    Thread.ofPlatform()
                        .name("ulysses4j-connect-" + rank)
                        .daemon()
                        .start(() -> links[rank] = open(gpus, id, rank, health, timeout)))
            .toList();
    health.onFailure(() -> threads.forEach(Thread::interrupt));
    for (Thread thread : threads) {
      ThreadSupport.despiteInterrupts(
          thread::join,
          interrupt -> health.fail(WorldFailure.thrownBy(WorldFailure.UNKNOWN_RANK, interrupt)));
    }
    if (health.hasFailed()) {
      Arrays.stream(links).filter(Objects::nonNull).forEach(NcclChannel::close);
      health.check();
    }
    return Arrays.stream(links).<Carrier>map(link -> new NcclCarrier(link, timeout)).toList();
  }

  @Override
  public void carry(PostedRound own, List<MatchedViews> batch) {
    List<MatchedViews> incoming = own.incoming(batch);
    // No events: NCCL's own wait for a peer's GPU can be aborted, and a wait for an event cannot.
    own.handover.awaitWrites(List.of());
    String call = own.describe();
    List<Integer> peers =
        batch.stream()
            .map(match -> match.sender() == own ? match.receiver().rank : match.sender().rank)
            .distinct()
            .sorted()
            .toList();
    int rank = own.rank;
    link.launch(
        batch.stream()
            .filter(match -> match.sender() == own)
            .map(match -> new Transfer(match.receiver().rank, match.source(), false))
            .toList(),
        incoming.stream()
            .map(match -> new Transfer(match.sender().rank, match.target(), false))
            .toList(),
        () -> timedOut(rank, call, peers),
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

  private static @Nullable NcclChannel open(
      List<CudaDevice> gpus, byte[] id, int rank, WorldHealth health, Duration timeout) {
    CudaDevice gpu = gpus.get(rank);
    try {
      var comm = NcclComm.init(gpu.context(), id, rank, gpus.size(), NCCL_TIMEOUT);
      return NcclChannel.warmUp(gpu, comm, () -> new NcclChannel(gpu, comm, health, timeout));
    } catch (Throwable e) {
      String message =
          ("Rank %d could not start NCCL on %s: %s"
                  + " NCCL needs a GPU for each rank; without withNccl, ranks can share one.")
              .formatted(rank, gpu, e.getMessage());
      health.fail(new WorldFailure(rank, message, e));
      return null;
    }
  }

  private WorldFailure timedOut(int rank, String call, List<Integer> peers) {
    return new WorldFailure(
        peers.size() == 1 ? peers.getFirst() : WorldFailure.UNKNOWN_RANK,
        ("Rank %d timed out in %s: its GPU waited %s s for %s. A peer's GPU is stuck in earlier"
                + " work. If such a pause is expected, raise the timeout.")
            .formatted(rank, call, StallMessages.seconds(timeout), StallMessages.name(peers)));
  }
}
