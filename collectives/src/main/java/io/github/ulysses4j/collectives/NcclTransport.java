package io.github.ulysses4j.collectives;

import io.github.ulysses4j.bindings.nccl.NcclComm;
import io.github.ulysses4j.memory.CudaDevice;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * One rank's connection to one group of ranks that share nothing but NCCL. A round is only queued.
 * Fingerprints go ahead of a collective's first round, and {@link NcclWatchdog} judges them later.
 */
final class NcclTransport implements Transport {
  /** What a rank's groups share. The world's transport closes it. */
  private record World(
      NcclChannel link,
      FingerprintBuffers buffers,
      WorldHealth health,
      Duration timeout,
      GroupMembers everyone) {}

  private final World world;
  private final GroupMembers group;
  private final int rank;
  private final int worldRank;
  private final ExchangeChecksum exchanges;

  private NcclTransport(World world, GroupMembers group) {
    this.world = world;
    this.group = group;
    this.worldRank = world.link().comm().rank();
    this.rank = group.rankOf(worldRank);
    this.exchanges = new ExchangeChecksum(rank, group.size());
  }

  /** Connects to the whole world, and waits until all of its ranks have. */
  static NcclTransport open(CudaDevice device, NcclComm comm, Duration timeout) {
    var buffers =
        NcclChannel.warmUp(device, comm, () -> new FingerprintBuffers(device, comm.size()));
    var health = new WorldHealth();
    var link = new NcclChannel(device, comm, health, timeout);
    GroupMembers everyone = GroupMembers.world(comm.size());
    return new NcclTransport(new World(link, buffers, health, timeout, everyone), everyone);
  }

  @Override
  public Kind kind() {
    return Kind.NCCL_PROCESSES;
  }

  @Override
  public int rank() {
    return rank;
  }

  @Override
  public int size() {
    return group.size();
  }

  @Override
  public void transfer(Round round, Runnable onArrival) {
    checkHealthy();
    List<Integer> peers = peersOf(round);
    if (peers.isEmpty()) {
      return;
    }
    if (round.kind() == Round.Kind.EXCHANGE) {
      exchanges.add(round.sends(), round.receives());
    }
    String call = round.call() + group.where();
    NcclChannel link = world.link();
    link.flights().awaitFewerThan(world.buffers().slots());
    link.launch(
        toWorld(round.sends()),
        toWorld(round.receives()),
        () -> timedOut(call, peers),
        flight -> {
          if (round.kind() == Round.Kind.COLLECTIVE) {
            queueFingerprints(
                new FingerprintCheck(group, rank, round, exchanges.balance()), flight);
            onArrival.run();
          }
        });
  }

  @Override
  public long peerWaitNanos() {
    return 0;
  }

  @Override
  public Transport split(int[] members) {
    return new NcclTransport(world, new GroupMembers("split", group.worldRanks(members)));
  }

  @Override
  public void checkHealthy() {
    world.health().check();
  }

  @Override
  public void checkResults() {
    world.link().flights().checkResults();
  }

  @Override
  public void watch(Supplier<Optional<WorldFailure>> check) {
    world.link().flights().watchAlso(check);
  }

  @Override
  public WorldFailure abort(Throwable cause) {
    return world.health().fail(WorldFailure.thrownBy(worldRank, cause));
  }

  @Override
  public void close() {
    if (group == world.everyone()) {
      try (var _ = world.buffers()) {
        world.link().close();
      }
    }
  }

  private void queueFingerprints(FingerprintCheck own, InFlightRound flight) {
    int slot = world.buffers().exchange(own, world.link().comm());
    flight.markFingerprints(
        () -> {
          List<Fingerprint> answers = world.buffers().answers(slot, own.count());
          return answers.size() < own.count()
              ? Optional.of(new InFlightRound.Disagreement(own.unreadable(answers.size()), false))
              : own.judge(answers).map(failure -> new InFlightRound.Disagreement(failure, true));
        });
  }

  private List<Transfer> toWorld(List<Transfer> transfers) {
    return transfers.stream()
        .map(each -> new Transfer(group.worldRank(each.peer()), each.message(), each.auxiliary()))
        .toList();
  }

  private List<Integer> peersOf(Round round) {
    IntStream peers =
        round.isGroupWide()
            ? IntStream.range(0, size())
            : Stream.concat(round.sends().stream(), round.receives().stream())
                .mapToInt(Transfer::peer);
    return peers.filter(r -> r != rank).map(group::worldRank).distinct().sorted().boxed().toList();
  }

  /** A peer that does not come may be waiting for a third rank, so it is named only if alone. */
  private WorldFailure timedOut(String call, List<Integer> peers) {
    return new WorldFailure(
        world.everyone().size() == 2 ? 1 - worldRank : WorldFailure.UNKNOWN_RANK,
        ("Rank %d timed out in %s: it waited %s s for %s. A peer is dead or late, has failed, or"
                + " made another call. If such a pause is expected, raise the timeout.")
            .formatted(
                worldRank,
                call,
                StallMessages.seconds(world.timeout()),
                StallMessages.name(peers)));
  }
}
