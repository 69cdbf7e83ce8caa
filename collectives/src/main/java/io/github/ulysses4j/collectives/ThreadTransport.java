package io.github.ulysses4j.collectives;

/** One rank's connection to one group of a {@link ThreadWorld}. */
final class ThreadTransport implements Transport {
  private final ThreadWorld world;
  private final GroupMembers group;
  private final int rank;
  private final int worldRank;
  private long splits;

  /** Connects a rank to the whole world. */
  ThreadTransport(ThreadWorld world, int rank) {
    this(world, world.everyone(), rank);
  }

  private ThreadTransport(ThreadWorld world, GroupMembers group, int rank) {
    this.world = world;
    this.group = group;
    this.rank = rank;
    this.worldRank = group.worldRank(rank);
  }

  @Override
  public Kind kind() {
    return world.kind();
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
    try (var handover = new StreamFence(world.device(worldRank).communication(), onArrival)) {
      world.transfer(new PostedRound(group, rank, round, handover));
    }
  }

  @Override
  public long peerWaitNanos() {
    return world.peerWaitNanos(worldRank);
  }

  @Override
  public Transport split(int[] members) {
    // Every member counts the same splits, so all arrive at the same name.
    String name = group.name() + "/" + splits++ + ":" + members[0];
    GroupMembers child = world.group(name, group.worldRanks(members));
    return new ThreadTransport(world, child, child.rankOf(worldRank));
  }

  @Override
  public void checkHealthy() {
    world.checkHealthy();
  }

  @Override
  public void checkResults() {
    world.carrier(worldRank).checkResults();
  }

  @Override
  public WorldFailure abort(Throwable cause) {
    return world.fail(WorldFailure.thrownBy(worldRank, cause));
  }

  @Override
  public void close() {
    world.leave(group, worldRank);
    if (group == world.everyone()) {
      world.carrier(worldRank).close();
    }
  }
}
