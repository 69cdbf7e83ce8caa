package io.github.ulysses4j.collectives;

import java.util.Arrays;

/** One rank's connection to one group of a {@link ThreadWorld}. */
final class ThreadTransport implements Transport {
  private final ThreadWorld world;
  private final Group group;
  private final int rank;
  private final int worldRank;
  private final CommunicationThread thread;
  private volatile long lastTicket;
  private long splits;

  /** Connects a rank to the whole world. */
  ThreadTransport(ThreadWorld world, int rank) {
    this(world, world.everyone(), rank, new CommunicationThread(rank, world.size() == 1));
  }

  private ThreadTransport(ThreadWorld world, Group group, int rank, CommunicationThread thread) {
    this.world = world;
    this.group = group;
    this.rank = rank;
    this.worldRank = group.worldRank(rank);
    this.thread = thread;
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
  public void enqueue(Runnable task) {
    lastTicket = thread.submit(task);
  }

  @Override
  public void transfer(Round round) {
    world.transfer(new Posting(group, rank, round));
  }

  @Override
  public long peerWaitNanos() {
    return world.peerWaitNanos(worldRank);
  }

  @Override
  public Transport split(int[] members) {
    // Every member counts the same splits, so all arrive at the same name.
    String name = group.name() + "/" + splits++ + ":" + members[0];
    Group child = world.group(name, Arrays.stream(members).map(group::worldRank).toArray());
    return new ThreadTransport(world, child, child.rankOf(worldRank), thread);
  }

  @Override
  public void checkHealthy() {
    world.checkHealthy();
  }

  @Override
  public Failure abort(Throwable cause) {
    return world.fail(Failure.thrownBy(worldRank, cause));
  }

  @Override
  public void close() {
    if (group == world.everyone()) {
      thread.stop(this::abort);
    } else {
      Waits.despiteInterrupts(() -> thread.await(lastTicket), this::abort);
    }
    world.leave(group, worldRank);
  }
}
