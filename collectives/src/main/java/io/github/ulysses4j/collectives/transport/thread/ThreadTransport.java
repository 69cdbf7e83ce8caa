package io.github.ulysses4j.collectives.transport.thread;

import io.github.ulysses4j.collectives.transport.ContiguousPacking;
import io.github.ulysses4j.collectives.transport.GpuChannel;
import io.github.ulysses4j.collectives.transport.GroupMembers;
import io.github.ulysses4j.collectives.transport.Round;
import io.github.ulysses4j.collectives.transport.Transport;
import org.jspecify.annotations.Nullable;

/** One rank's connection to one group of a {@link ThreadWorld}. */
final class ThreadTransport extends Transport {
  private final ThreadWorld world;
  private final GroupMeeting meeting;

  /** Null if the ranks copy from each other's views. */
  private final @Nullable GpuChannel channel;

  ThreadTransport(ThreadWorld world, GroupMeeting meeting, int rank, @Nullable GpuChannel channel) {
    // Threads compare their calls in shared memory, which is metered as a 64-bit hash.
    super(meeting.members, rank, world.health, new Traits(true, channel != null, Long.BYTES));
    this.world = world;
    this.meeting = meeting;
    this.channel = channel;
  }

  @Override
  public PreparedRound prepare(Round round, boolean compareViews, CallContext call) {
    return channel == null
        ? onArrival -> transfer(round, onArrival)
        : ContiguousPacking.prepare(rank, round, call, this::transfer);
  }

  @Override
  public long[] scratchBlocks(Round round, boolean compareViews) {
    return channel == null ? new long[0] : ContiguousPacking.scratchBlocks(rank, round);
  }

  @Override
  public long peerWaitNanos() {
    return world.peerWaitNanos(worldRank);
  }

  @Override
  public void checkResults() {
    if (channel != null) {
      channel.checkResults();
    }
  }

  @Override
  public void close() {
    world.leave(meeting, worldRank);
    if (channel != null && group.isWorld()) {
      channel.close();
    }
  }

  @Override
  protected Transport connectTo(GroupMembers subgroup) {
    return new ThreadTransport(world, world.meetingOf(subgroup), worldRank, channel);
  }

  private void transfer(Round round, Runnable onArrival) {
    try (var fence = new StreamFence(world.devices.get(worldRank).communication(), onArrival)) {
      world.transfer(new PostedRound(meeting, worldRank, round, fence));
    }
  }
}
