package io.github.ulysses4j.collectives.transport;

import io.github.ulysses4j.collectives.RankFailedException;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import java.util.Optional;
import java.util.function.Supplier;
import java.util.stream.IntStream;

/**
 * One rank's connection to one group of ranks. A transport moves views between pairs of ranks, in
 * {@link Round}s, and spreads failure. Every collective is built on that. The group's communicator
 * owns the transport, and closes it once.
 */
public abstract class Transport {
  /** A round with its scratch memory and its packing, which is ready to run. */
  public interface PreparedRound {
    /**
     * Runs the round, on the rank's communication thread. After this returns or throws, the round's
     * views are touched only by work that the rank's communication stream runs or waits for.
     *
     * @param onArrival run at the point where that stream has stopped waiting for peers, if it ever
     *     waits
     * @throws RankFailedException if the world has failed, or this round makes it fail
     */
    void run(Runnable onArrival);
  }

  /** What a call lends to the transport that prepares one of its rounds. */
  public interface CallContext {
    /** Returns the rank's communication stream. */
    Device stream();

    /** Allocates on that stream. The memory lasts until the call has ended. */
    Tensor allocate(DType dtype, long... shape);

    /** Allocates native host memory, which is pinned if the rank has a GPU. */
    Tensor allocateOnHost(long bytes);

    DataChecks dataChecks();

    /** Meters bytes that the transport sends beside the views and the fingerprints. */
    void addAuxiliaryBytes(long bytes);
  }

  /**
   * How a transport behaves.
   *
   * @param meetsOnHost whether a round returns only after its peers have arrived and agreed on it
   * @param waitsInKernels whether rounds launch GPU kernels that wait for the peers' kernels. All
   *     ranks must then launch in one order, and a round can fail after it has returned
   * @param fingerprintBytes the auxiliary bytes that a group-wide call is metered with, per peer
   */
  public record Traits(boolean meetsOnHost, boolean waitsInKernels, long fingerprintBytes) {}

  public final Traits traits;
  public final GroupMembers group;
  public final int worldRank;
  public final int rank;
  public final int size;
  final WorldHealth health;
  private long splits;

  protected Transport(GroupMembers group, int worldRank, WorldHealth health, Traits traits) {
    this.traits = traits;
    this.group = group;
    this.worldRank = worldRank;
    this.rank = group.worldRanks().indexOf(worldRank);
    this.size = group.size();
    this.health = health;
  }

  /**
   * Readies a round on the thread that issues the call.
   *
   * @param compareViews whether the round is an exchange whose views may differ from the peers'. A
   *     transport that meets on the host compares all views anyway
   */
  public abstract PreparedRound prepare(Round round, boolean compareViews, CallContext call);

  /**
   * Returns the bytes of each block that {@link #prepare} would take from the pool of the rank's
   * device. It reads only types, shapes and strides, and assumes that the views are on that device.
   */
  public abstract long[] scratchBlocks(Round round, boolean compareViews);

  /** Reads a clock that runs only while a round of this rank waits on the host for a peer. */
  public abstract long peerWaitNanos();

  /**
   * Throws {@link RankFailedException} if a round that this rank has queued on its GPU is known to
   * have failed. It checks every round that the GPU has finished, and waits for none.
   */
  public void checkResults() {}

  /**
   * Makes the transport's watchdog also poll this check while a round waits on the GPU. Peers that
   * have found the same failure may leave without being able to tell this rank.
   */
  public void watch(Supplier<Optional<WorldFailure>> check) {}

  /** Leaves the group, once its calls have ended. Leaving the world leaves every group. */
  public abstract void close();

  /** Returns this rank's connection to another group of the same world. */
  protected abstract Transport connectTo(GroupMembers subgroup);

  /** Connects these ranks of this group, in this order. Each rank calls it once for each split. */
  public final Transport split(int[] members) {
    // Every member has counted the same splits, so all members compute the same name.
    String name = group.name() + "/" + splits++ + ":" + members[0];
    return connectTo(
        new GroupMembers(name, IntStream.of(members).mapToObj(group::worldRank).toList()));
  }

  public final void checkHealthy() {
    health.check();
  }

  /** Fails the world and blames this rank, unless it has failed before. Returns its failure. */
  public final WorldFailure abort(Throwable cause) {
    return health.fail(WorldFailure.thrownBy(worldRank, cause));
  }
}
