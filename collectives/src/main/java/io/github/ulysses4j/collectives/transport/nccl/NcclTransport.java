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
import java.util.function.BiConsumer;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * One rank's connection to one group of processes that share nothing but NCCL. Running a round only
 * queues it on the GPU. Fingerprints travel before a collective's first round, and the {@link
 * NcclWatchdog} compares them once they have arrived.
 */
public final class NcclTransport extends Transport {
  private static final Traits TRAITS = new Traits(false, true, Fingerprint.BYTES);

  // A rank's groups share these two, and the world's transport closes them.
  private final NcclChannel channel;
  private final FingerprintBuffers buffers;

  /** How many views this rank has sent to each peer in exchanges, and received from each. */
  private final long[] sent = new long[size];

  private final long[] received = new long[size];

  /**
   * A checksum of the types and shapes of those views. The group's checksums add up to 0 if every
   * send has had its receive. The next collective's {@link Fingerprint} carries it, so a mismatch
   * also fails the ranks that took no part in the exchange, before they use any wrong result.
   */
  private long exchangeChecksum;

  private NcclTransport(NcclChannel channel, FingerprintBuffers buffers, GroupMembers group) {
    super(group, channel.comm.rank(), channel.health, TRAITS);
    this.channel = channel;
    this.buffers = buffers;
  }

  /** Connects to the whole world, and waits until all of its ranks have. */
  public static NcclTransport open(CudaDevice device, NcclComm comm, Duration timeout) {
    var buffers = NcclWarmup.run(device, comm, () -> new FingerprintBuffers(device, comm.size()));
    var channel = new NcclChannel(device, comm, new WorldHealth(), timeout);
    return new NcclTransport(channel, buffers, GroupMembers.world(comm.size()));
  }

  @Override
  public PreparedRound prepare(Round round, boolean compareViews, CallContext call) {
    BiConsumer<Round, Runnable> move = (packed, onArrival) -> transfer(round, packed, onArrival);
    return compareViews
        ? new LabeledPacking(rank, group.worldRanks(), round).prepare(call, move)
        : ContiguousPacking.prepare(rank, round, call, move);
  }

  @Override
  public long[] scratchBlocks(Round round, boolean compareViews) {
    if (!compareViews) {
      return ContiguousPacking.scratchBlocks(rank, round);
    }
    long words = new LabeledPacking(rank, group.worldRanks(), round).blockWords();
    return words == 0 ? new long[0] : new long[] {Math.multiplyExact(words, Long.BYTES)};
  }

  @Override
  public long peerWaitNanos() {
    return 0;
  }

  @Override
  public void checkResults() {
    channel.checkResults();
  }

  @Override
  public void watch(Supplier<Optional<WorldFailure>> check) {
    channel.watchdog.watchAlso(check);
  }

  @Override
  public void close() {
    if (group.isWorld()) {
      try (buffers) {
        channel.close();
      }
    }
  }

  @Override
  protected Transport connectTo(GroupMembers subgroup) {
    return new NcclTransport(channel, buffers, subgroup);
  }

  private void transfer(Round round, Round packed, Runnable onArrival) {
    checkHealthy();
    List<Integer> peers = peersOf(packed);
    if (peers.isEmpty()) {
      return;
    }
    if (packed.kind() == Round.Kind.EXCHANGE) {
      addToChecksum(round);
    }
    String call = group.describe(packed);
    channel.watchdog.awaitFewerThan(buffers.slots);
    channel.launch(
        toWorld(packed.sends()),
        toWorld(packed.receives()),
        () -> timedOut(call, peers),
        inFlight -> {
          if (packed.kind() == Round.Kind.COLLECTIVE) {
            queueFingerprints(
                new FingerprintCheck(group, rank, packed, exchangeChecksum), inFlight);
            onArrival.run();
          }
        });
  }

  private void addToChecksum(Round exchange) {
    for (Transfer send : exchange.sends()) {
      exchangeChecksum += hash(rank, send.peer(), sent[send.peer()]++, send);
    }
    for (Transfer receive : exchange.receives()) {
      exchangeChecksum -= hash(receive.peer(), rank, received[receive.peer()]++, receive);
    }
  }

  private static long hash(int from, int to, long index, Transfer transfer) {
    return Fingerprint.hash(from + ">" + to + "#" + index + ":" + transfer.view());
  }

  private void queueFingerprints(FingerprintCheck own, InFlightRound inFlight) {
    int slot = buffers.exchange(own, channel.comm);
    inFlight.markFingerprints(
        () -> {
          List<Fingerprint> answers = buffers.answers(slot, own.count());
          return answers.size() < own.count()
              ? Optional.of(new InFlightRound.Disagreement(own.unreadable(answers.size()), false))
              : own.check(answers).map(failure -> new InFlightRound.Disagreement(failure, true));
        });
  }

  private List<Transfer> toWorld(List<Transfer> transfers) {
    return transfers.stream()
        .map(each -> new Transfer(group.worldRank(each.peer()), each.view(), each.auxiliary()))
        .toList();
  }

  private List<Integer> peersOf(Round round) {
    IntStream peers =
        round.isGroupWide()
            ? IntStream.range(0, size)
            : Stream.concat(round.sends().stream(), round.receives().stream())
                .mapToInt(Transfer::peer);
    return peers.filter(r -> r != rank).map(group::worldRank).distinct().sorted().boxed().toList();
  }

  /** A missing peer may be waiting for a third rank, so a peer is blamed only in a world of two. */
  private WorldFailure timedOut(String call, List<Integer> peers) {
    int blamed = channel.comm.size() == 2 ? 1 - worldRank : WorldFailure.UNKNOWN_RANK;
    String reason =
        "it waited %s s for %s. A peer is dead or late, has failed, or made another call"
            .formatted(StallMessages.seconds(channel.timeout), StallMessages.listRanks(peers));
    return StallMessages.timeout(blamed, worldRank, call, reason);
  }
}
