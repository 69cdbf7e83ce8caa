package io.github.ulysses4j.collectives.transport.link;

import io.github.ulysses4j.collectives.Link;
import io.github.ulysses4j.collectives.transport.CopyBatch;
import io.github.ulysses4j.collectives.transport.GroupMembers;
import io.github.ulysses4j.collectives.transport.Round;
import io.github.ulysses4j.collectives.transport.Transport;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.internal.MemoryInternals;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;

/** One rank's connection to one group of a {@link LinkWorld}. */
public final class LinkTransport extends Transport {
  private static final Tensor NO_SCRATCH = Tensor.wrap(MemorySegment.NULL, DType.U8, 0);

  /**
   * What a rank's groups share. While {@code busy} is set, the heartbeat reports work in progress.
   */
  private record World(LinkWorld link, Device device, AtomicBoolean busy) {}

  private final World world;

  private LinkTransport(World world, GroupMembers group) {
    super(group, world.link().rank, world.link().health);
    this.world = world;
  }

  /** Connects to the whole world, without waiting for its other ranks. */
  public static LinkTransport open(Device device, Link link, Duration timeout) {
    var busy = new AtomicBoolean();
    var busyTicks = new AtomicLong();
    LinkWorld world =
        LinkWorld.start(
            link,
            timeout,
            () ->
                MemoryInternals.INTERNALS.completedItems(device.workers())
                    + busyTicks.addAndGet(busy.get() ? 1 : 0));
    return new LinkTransport(new World(world, device, busy), GroupMembers.world(world.size));
  }

  /** From now on, peers never time out on this rank for as long as it sends heartbeats. */
  public void stayBusy() {
    world.busy().set(true);
  }

  /** Blocks until every rank has called this with the same purpose. */
  public void meet(String purpose) {
    var round = new Round(Round.Kind.COLLECTIVE, purpose, List.of(), List.of());
    transfer(round, NO_SCRATCH, () -> {});
  }

  @Override
  public PreparedRound prepare(Round round, boolean compareViews, CallContext call) {
    long bytes = StagingSlots.of(rank(), round, ViewBytes::isReachable).blockBytes();
    Tensor staging = bytes == 0 ? NO_SCRATCH : call.allocateOnHost(bytes);
    return onArrival -> transfer(round, staging, onArrival);
  }

  /** A GPU stages its views in its pinned pool, so it takes nothing from the device's. */
  @Override
  public long[] scratchBlocks(Round round, boolean compareViews) {
    long bytes = StagingSlots.of(rank(), round, _ -> true).blockBytes();
    return bytes == 0 || world.device() instanceof CudaDevice ? new long[0] : new long[] {bytes};
  }

  @Override
  public boolean meetsOnHost() {
    return true;
  }

  @Override
  public boolean waitsInKernels() {
    return false;
  }

  @Override
  public long peerWaitNanos() {
    return world.link().peerWaitNanos();
  }

  @Override
  public void close() {
    if (group().isWorld()) {
      world.link().close();
    } else {
      world.link().leave(group());
    }
  }

  @Override
  protected Transport connectTo(GroupMembers subgroup) {
    return new LinkTransport(world, subgroup);
  }

  private void transfer(Round round, Tensor staging, Runnable onArrival) {
    checkHealthy();
    Device stream = world.device().communication();
    if (stream instanceof CudaDevice && size() > 1) {
      awaitGpu(stream);
    }
    CopyBatch toSelf = CopyBatch.toSelf(rank(), round);
    LinkWorld link = world.link();
    link.run(new LinkRound(link, group(), round, staging, onArrival), () -> toSelf.runOn(stream));
  }

  /** Waits on the communication thread, so the link's thread stays free to send heartbeats. */
  private void awaitGpu(Device stream) {
    world.busy().set(true);
    try {
      stream.synchronize();
    } finally {
      world.busy().set(false);
    }
  }
}
