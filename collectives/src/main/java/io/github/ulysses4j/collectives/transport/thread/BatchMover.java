package io.github.ulysses4j.collectives.transport.thread;

import io.github.ulysses4j.collectives.transport.CopyBatch;
import io.github.ulysses4j.collectives.transport.GpuChannel;
import io.github.ulysses4j.collectives.transport.StallMessages;
import io.github.ulysses4j.collectives.transport.TransferList;
import io.github.ulysses4j.collectives.transport.WorldFailure;
import io.github.ulysses4j.collectives.transport.thread.PostedRound.MatchedViews;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.internal.MemoryInternals;
import java.time.Duration;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;

/**
 * Moves one rank's batch of matched views, or queues that on the rank's communication stream. The
 * senders stay in their rounds until this has returned.
 */
final class BatchMover {
  private BatchMover() {}

  /** Lets each GPU read the other ranks' pools. Where the hardware cannot, copies use a buffer. */
  static void grantPeerAccess(List<Device> devices) {
    List<CudaDevice> gpus =
        devices.stream().filter(CudaDevice.class::isInstance).map(CudaDevice.class::cast).toList();
    for (CudaDevice owner : gpus) {
      gpus.stream()
          .filter(reader -> reader != owner)
          .forEach(reader -> MemoryInternals.INTERNALS.grantAccess(owner, reader));
    }
  }

  /** The receiver copies straight from its senders' views. A GPU copies a batch in one kernel. */
  static void copy(PostedRound own, List<MatchedViews> batch) {
    Device stream = own.fence.stream;
    var copies = new CopyBatch();
    Set<StreamFence> senders = new LinkedHashSet<>();
    for (MatchedViews match : batch) {
      Tensor source = match.source();
      // Any other copy between devices orders the two streams by itself, but such copies run one
      // after another.
      if (match.sender() != own && canReadInPlace(match)) {
        senders.add(match.sender().fence);
        source = source.on(stream);
      }
      copies.add(match.target(), source);
    }
    own.fence.awaitWrites(senders);
    try {
      copies.runOn(stream);
    } finally {
      own.fence.announceReads(senders);
    }
  }

  /** Launches this rank's end of each match on the channel. The other rank launches its own end. */
  static void launch(
      PostedRound own, List<MatchedViews> batch, GpuChannel channel, Duration timeout) {
    // No event is awaited: the channel's wait for a peer's GPU can be aborted, an event's cannot.
    own.fence.awaitWrites(List.of());
    var transfers = new TransferList();
    Set<Integer> peers = new TreeSet<>();
    for (MatchedViews match : batch) {
      if (match.sender() == own) {
        transfers.send(match.receiver().rank, match.source());
        peers.add(match.receiver().rank);
      } else {
        transfers.receive(match.sender().rank, match.target());
        peers.add(match.sender().rank);
      }
    }
    int rank = own.rank;
    String call = own.describe();
    channel.launch(
        transfers.sends(),
        transfers.receives(),
        () -> timedOut(rank, call, List.copyOf(peers), timeout));
  }

  private static WorldFailure timedOut(int rank, String call, List<Integer> peers, Duration limit) {
    int blamed = peers.size() == 1 ? peers.getFirst() : WorldFailure.UNKNOWN_RANK;
    String reason =
        "its GPU waited %s s for %s. A peer's GPU is stuck in earlier work"
            .formatted(StallMessages.seconds(limit), StallMessages.listRanks(peers));
    return StallMessages.timeout(blamed, rank, call, reason);
  }

  private static boolean canReadInPlace(MatchedViews match) {
    return match.source().elementCount() > 0
        && match.receiver().fence.stream instanceof CudaDevice reader
        && match.target().device() == reader
        && match.sender().fence.stream instanceof CudaDevice writer
        && match.source().device() == writer
        && MemoryInternals.INTERNALS.canAddress(reader, match.source());
  }
}
