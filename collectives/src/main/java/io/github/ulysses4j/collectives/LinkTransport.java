package io.github.ulysses4j.collectives;

import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.internal.Siblings;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;

/** One rank's connection to one group of a {@link LinkWorld}. */
final class LinkTransport implements Transport {
  private static final Tensor NO_SCRATCH = Tensor.wrap(MemorySegment.NULL, DType.U8, 0);

  /** What a rank's groups share. A busy rank counts as working, whatever its workers do. */
  private record Rank(LinkWorld world, Device device, GroupMembers everyone, AtomicBoolean busy) {}

  private final Rank shared;
  private final LinkWorld world;
  private final GroupMembers group;
  private final int rank;
  private long splits;

  private LinkTransport(Rank shared, GroupMembers group) {
    this.shared = shared;
    this.world = shared.world();
    this.group = group;
    this.rank = group.rankOf(world.rank());
  }

  /** Connects to the whole world, without waiting for its other ranks. */
  static LinkTransport open(Device device, Link link, Duration timeout) {
    var busy = new AtomicBoolean();
    var busyTicks = new AtomicLong();
    LinkWorld world =
        LinkWorld.start(
            link,
            timeout,
            () ->
                Siblings.MEMORY.completedItems(device.workers())
                    + busyTicks.addAndGet(busy.get() ? 1 : 0));
    GroupMembers everyone = GroupMembers.world(world.size());
    return new LinkTransport(new Rank(world, device, everyone, busy), everyone);
  }

  /** From now on, peers wait for this rank for as long as it lives. */
  void stayBusy() {
    shared.busy().set(true);
  }

  @Override
  public Kind kind() {
    return Kind.LINK;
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
    Device stream = shared.device().communication();
    if (stream instanceof CudaDevice && size() > 1) {
      awaitGpu(stream);
    }
    var own = new CopyBatch();
    List<Tensor> sources = Transfer.viewsFor(rank, round.sends());
    List<Tensor> targets = Transfer.viewsFor(rank, round.receives());
    for (int i = 0; i < sources.size(); i++) {
      own.add(targets.get(i), sources.get(i));
    }
    Tensor block = round.staging() == null ? NO_SCRATCH : round.staging();
    world.run(new LinkRound(world, group, round, block, onArrival), () -> own.runOn(stream));
  }

  @Override
  public long peerWaitNanos() {
    return world.peerWaitNanos();
  }

  @Override
  public Transport split(int[] members) {
    // Every member counts the same splits, so all arrive at the same name.
    String name = group.name() + "/" + splits++ + ":" + members[0];
    return new LinkTransport(shared, new GroupMembers(name, group.worldRanks(members)));
  }

  @Override
  public void checkHealthy() {
    world.health().check();
  }

  @Override
  public void checkResults() {}

  @Override
  public WorldFailure abort(Throwable cause) {
    return world.health().fail(WorldFailure.thrownBy(world.rank(), cause));
  }

  @Override
  public void close() {
    if (group == shared.everyone()) {
      world.close();
    } else {
      world.leave(group);
    }
  }

  /** Waiting here keeps the link's thread free to tell the peers that this rank is at work. */
  private void awaitGpu(Device stream) {
    shared.busy().set(true);
    try {
      stream.synchronize();
    } finally {
      shared.busy().set(false);
    }
  }
}
