package io.github.ulysses4j.collectives.transport.nccl;

import io.github.ulysses4j.bindings.nccl.NcclComm;
import io.github.ulysses4j.collectives.transport.ContiguousPacking;
import io.github.ulysses4j.collectives.transport.Fingerprint;
import io.github.ulysses4j.collectives.transport.FingerprintCheck;
import io.github.ulysses4j.collectives.transport.GroupMembers;
import io.github.ulysses4j.collectives.transport.Round;
import io.github.ulysses4j.collectives.transport.StallMessages;
import io.github.ulysses4j.collectives.transport.Transfer;
import io.github.ulysses4j.collectives.transport.Transport;
import io.github.ulysses4j.collectives.transport.WorldFailure;
import io.github.ulysses4j.collectives.transport.WorldHealth;
import io.github.ulysses4j.memory.CudaDevice;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * One rank's connection to one group of processes that share nothing but NCCL. Running a round only
 * queues it on the GPU. Fingerprints travel before a collective's first round, and the {@link
 * NcclWatchdog} compares them once they have arrived.
 */
public final class NcclTransport extends Transport {
  /** What a rank's groups share. The world's transport closes it. */
  private record World(
      NcclChannel channel, FingerprintBuffers buffers, WorldHealth health, Duration timeout) {}

  private final World world;

  private final ExchangeChecksum exchanges;

  private NcclTransport(World world, GroupMembers group) {
    super(group, world.channel().comm().rank(), world.health());
    this.world = world;
    this.exchanges = new ExchangeChecksum(rank(), size());
  }

  /** Connects to the whole world, and waits until all of its ranks have. */
  public static NcclTransport open(CudaDevice device, NcclComm comm, Duration timeout) {
    var buffers = NcclWarmup.run(device, comm, () -> new FingerprintBuffers(device, comm.size()));
    var health = new WorldHealth();
    var channel = new NcclChannel(device, comm, health, timeout);
    return new NcclTransport(
        new World(channel, buffers, health, timeout), GroupMembers.world(comm.size()));
  }

  @Override
  public PreparedRound prepare(Round round, boolean compareViews, CallContext call) {
    return compareViews
        ? new LabeledPacking(rank(), group().worldRanks(), round).prepare(call, this::transfer)
        : ContiguousPacking.prepare(rank(), round, call, this::transfer);
  }

  @Override
  public long[] scratchBlocks(Round round, boolean compareViews) {
    if (!compareViews) {
      return ContiguousPacking.scratchBlocks(rank(), round);
    }
    long words = new LabeledPacking(rank(), group().worldRanks(), round).blockWords();
    return words == 0 ? new long[0] : new long[] {Math.multiplyExact(words, Long.BYTES)};
  }

  @Override
  public boolean meetsOnHost() {
    return false;
  }

  @Override
  public boolean waitsInKernels() {
    return true;
  }

  @Override
  public long peerWaitNanos() {
    return 0;
  }

  @Override
  public void checkResults() {
    world.channel().checkResults();
  }

  @Override
  public void watch(Supplier<Optional<WorldFailure>> check) {
    world.channel().watchdog().watchAlso(check);
  }

  @Override
  public void close() {
    if (group().isWorld()) {
      try (var _ = world.buffers()) {
        world.channel().close();
      }
    }
  }

  @Override
  protected Transport connectTo(GroupMembers subgroup) {
    return new NcclTransport(world, subgroup);
  }

  private void transfer(Round round, Runnable onArrival) {
    checkHealthy();
    List<Integer> peers = peersOf(round);
    if (peers.isEmpty()) {
      return;
    }
    if (round.kind() == Round.Kind.EXCHANGE) {
      exchanges.add(round.sends(), round.receives());
    }
    String call = group().describe(round);
    NcclChannel channel = world.channel();
    channel.watchdog().awaitFewerThan(world.buffers().slots());
    channel.launch(
        toWorld(round.sends()),
        toWorld(round.receives()),
        () -> timedOut(call, peers),
        inFlight -> {
          if (round.kind() == Round.Kind.COLLECTIVE) {
            queueFingerprints(
                new FingerprintCheck(group(), rank(), round, exchanges.balance()), inFlight);
            onArrival.run();
          }
        });
  }

  private void queueFingerprints(FingerprintCheck own, InFlightRound inFlight) {
    int slot = world.buffers().exchange(own, world.channel().comm());
    inFlight.markFingerprints(
        () -> {
          List<Fingerprint> answers = world.buffers().answers(slot, own.count());
          return answers.size() < own.count()
              ? Optional.of(new InFlightRound.Disagreement(own.unreadable(answers.size()), false))
              : own.check(answers).map(failure -> new InFlightRound.Disagreement(failure, true));
        });
  }

  private List<Transfer> toWorld(List<Transfer> transfers) {
    return transfers.stream()
        .map(each -> new Transfer(group().worldRank(each.peer()), each.message(), each.auxiliary()))
        .toList();
  }

  private List<Integer> peersOf(Round round) {
    IntStream peers =
        round.isGroupWide()
            ? IntStream.range(0, size())
            : Stream.concat(round.sends().stream(), round.receives().stream())
                .mapToInt(Transfer::peer);
    return peers
        .filter(r -> r != rank())
        .map(group()::worldRank)
        .distinct()
        .sorted()
        .boxed()
        .toList();
  }

  /** A missing peer may be waiting for a third rank, so a peer is blamed only in a world of two. */
  private WorldFailure timedOut(String call, List<Integer> peers) {
    return new WorldFailure(
        world.channel().comm().size() == 2 ? 1 - worldRank() : WorldFailure.UNKNOWN_RANK,
        ("Rank %d timed out in %s: it waited %s s for %s. A peer is dead or late, has failed, or"
                + " made another call. If such a pause is expected, raise the timeout.")
            .formatted(
                worldRank(),
                call,
                StallMessages.seconds(world.timeout()),
                StallMessages.listRanks(peers)));
  }
}
