package io.github.ulysses4j.collectives.transport.link;

import io.github.ulysses4j.collectives.Link;
import io.github.ulysses4j.collectives.transport.CopyBatch;
import io.github.ulysses4j.collectives.transport.Fingerprint;
import io.github.ulysses4j.collectives.transport.GroupMembers;
import io.github.ulysses4j.collectives.transport.Round;
import io.github.ulysses4j.collectives.transport.Transport;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.List;

/** One rank's connection to one group of a {@link LinkWorld}. */
public final class LinkTransport extends Transport {
  private static final Tensor NO_SCRATCH = Tensor.wrap(MemorySegment.NULL, DType.U8, 0);

  private final LinkWorld world;

  private LinkTransport(LinkWorld world, GroupMembers group) {
    super(group, world.rank, world.health, new Traits(true, false, Fingerprint.BYTES));
    this.world = world;
  }

  /** Connects to the whole world, without waiting for its other ranks. */
  public static LinkTransport open(Device device, Link link, Duration timeout) {
    LinkWorld world = LinkWorld.start(link, device, timeout);
    return new LinkTransport(world, GroupMembers.world(world.size));
  }

  /** From now on, peers never time out on this rank for as long as it sends heartbeats. */
  public void stayBusy() {
    world.busy = true;
  }

  /** Blocks until every rank has called this with the same purpose. */
  public void meet(String purpose) {
    var round = new Round(Round.Kind.COLLECTIVE, purpose, List.of(), List.of());
    transfer(round, NO_SCRATCH, () -> {});
  }

  @Override
  public PreparedRound prepare(Round round, boolean compareViews, CallContext call) {
    long bytes = StagingSlots.of(rank, round, ViewBytes::isReachable).blockBytes();
    Tensor staging = bytes == 0 ? NO_SCRATCH : call.allocateOnHost(bytes);
    return onArrival -> transfer(round, staging, onArrival);
  }

  /** A GPU stages its views in its pinned pool, so it takes nothing from the device's. */
  @Override
  public long[] scratchBlocks(Round round, boolean compareViews) {
    long bytes = StagingSlots.of(rank, round, _ -> true).blockBytes();
    return bytes == 0 || world.device instanceof CudaDevice ? new long[0] : new long[] {bytes};
  }

  @Override
  public long peerWaitNanos() {
    return world.peerWaitNanos();
  }

  @Override
  public void close() {
    if (group.isWorld()) {
      world.close();
    } else {
      world.leave(group);
    }
  }

  @Override
  protected Transport connectTo(GroupMembers subgroup) {
    return new LinkTransport(world, subgroup);
  }

  private void transfer(Round round, Tensor staging, Runnable onArrival) {
    checkHealthy();
    Device stream = world.device.communication();
    if (stream instanceof CudaDevice && size > 1) {
      awaitGpu(stream);
    }
    CopyBatch toSelf = CopyBatch.toSelf(rank, round);
    world.run(new LinkRound(world, group, round, staging, onArrival), () -> toSelf.runOn(stream));
  }

  /** Waits on the communication thread, so the link's thread stays free to send heartbeats. */
  private void awaitGpu(Device stream) {
    world.busy = true;
    try {
      stream.synchronize();
    } finally {
      world.busy = false;
    }
  }
}
