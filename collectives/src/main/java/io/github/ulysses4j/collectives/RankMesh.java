package io.github.ulysses4j.collectives;

import java.util.EnumSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * One rank's place in a grid with an axis for each kind of parallelism. It hands out the
 * communicators along those axes.
 *
 * {@snippet :
 * var shape = MeshShape.of(TENSOR, 2).with(ULYSSES, 4).withRest(DATA);
 * try (var mesh = RankMesh.open(world, shape)) {
 *   Communicator sequence = mesh.sequence(); // shard tokens by sequence.rank(), not world.rank()
 *   Communicator replicas = mesh.along(DATA, RING, ULYSSES); // these hold the same weights
 * }
 * }
 *
 * <p>Whoever makes a mesh closes it, which closes the communicators that it gave out, and not the
 * world. The thread that makes the rank's calls uses it.
 */
public final class RankMesh implements AutoCloseable {
  private final Communicator world;
  private final MeshShape shape;
  private final Map<List<MeshAxis>, Communicator> groups = new HashMap<>();
  private boolean closed;

  private RankMesh(Communicator world, MeshShape shape) {
    this.world = world;
    this.shape = shape;
  }

  /**
   * Lays out the ranks of a communicator. It blocks until every one has called it.
   *
   * @throws RankFailedException on every rank, if their shapes differ; it shows two of them
   * @throws IllegalArgumentException on every rank, if the shape does not fit the number of ranks.
   *     The world stays healthy
   */
  public static RankMesh open(Communicator world, MeshShape shape) {
    MeshShape fitted = shape.fittedTo(world.size());
    world.agree("mesh " + fitted);
    world.synchronize(); // over NCCL, processes only queue the check
    fitted.checkHolds(world.size());
    return new RankMesh(world, fitted);
  }

  /** Returns the number of ranks along an axis. */
  public int size(MeshAxis axis) {
    return shape.size(axis);
  }

  /** Returns this rank's place along an axis, from 0. It is its rank in {@code along(axis)}. */
  public int coordinate(MeshAxis axis) {
    return shape.coordinate(world.rank(), axis);
  }

  /**
   * Returns the group of the ranks that differ from this one only along these axes. Consecutive
   * ranks of the group differ along the last axis named, whatever the order of the mesh.
   *
   * <p>The first request for a group blocks until <em>every</em> rank of the mesh has made it, so
   * ask for all groups before pipeline stages run different code. Later requests return the same
   * communicator. The mesh owns it: do not close it.
   *
   * @throws RankFailedException on every rank, if they name different axes
   * @throws IllegalArgumentException if no axis is named, or one twice. That fails the world too
   */
  public Communicator along(MeshAxis... axes) {
    if (closed) {
      throw new IllegalStateException(
          "The mesh of %s is closed. Keep it open while its groups are in use.".formatted(world));
    }
    List<MeshAxis> named = List.of(axes);
    if (named.isEmpty() || Set.copyOf(named).size() < named.size()) {
      var refusal =
          new IllegalArgumentException(
              "A group along %s was asked for. Name at least one axis, and none twice."
                  .formatted(named));
      world.abort(refusal); // the peers would wait for this rank's request
      throw refusal;
    }
    return groups.computeIfAbsent(named, this::split);
  }

  /**
   * Returns {@code along(RING, ULYSSES)}: the ranks that share a sequence, numbered so that each
   * Ulysses group is a run of consecutive ranks.
   */
  public Communicator sequence() {
    return along(MeshAxis.RING, MeshAxis.ULYSSES);
  }

  /** Closes each group, which waits for its calls. Closing twice is harmless. */
  @Override
  public void close() {
    closed = true;
    groups.values().forEach(Communicator::close);
    groups.clear();
  }

  /** Returns the place and the shape, such as {@code rank 5 of 8 in [DATA 4, TENSOR 2]}. */
  @Override
  public String toString() {
    return world + " in " + shape;
  }

  private Communicator split(List<MeshAxis> axes) {
    world.agree("mesh group along " + axes);
    return world.split(index(EnumSet.complementOf(EnumSet.copyOf(axes))), index(axes));
  }

  private int index(Iterable<MeshAxis> axes) {
    int index = 0;
    for (MeshAxis axis : axes) {
      index = index * size(axis) + coordinate(axis);
    }
    return index;
  }
}
