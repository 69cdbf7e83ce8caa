package io.github.ulysses4j.collectives;

import io.github.ulysses4j.collectives.launch.LaunchEnvironment;
import java.util.Optional;

/**
 * This process's place in the job that {@code mpirun}, {@code srun} or {@code torchrun} started.
 * Reading it loads no library and contacts nobody. It is immutable, and any thread may use it.
 */
public final class Placement {
  private final LaunchEnvironment launch;

  private Placement(LaunchEnvironment launch) {
    this.launch = launch;
  }

  /**
   * Returns nothing if no launcher started this process.
   *
   * @throws IllegalStateException if the launcher's variables make no sense
   */
  public static Optional<Placement> fromEnvironment() {
    return LaunchEnvironment.from(System.getenv()).map(Placement::new);
  }

  /** Returns this process's number in the job, from 0. */
  public int rank() {
    return launch.rank();
  }

  /** Returns the number of processes in the job. */
  public int size() {
    return launch.size();
  }

  /** Returns this process's number among those on its host, from 0. */
  public int localRank() {
    return launch.localRank();
  }

  /** Returns the number of processes on this host, or {@link #size} if the launcher omits it. */
  public int localSize() {
    return launch.localSize();
  }

  /** Returns whether the launcher is {@code mpirun}, under which GPU ranks can use MPI too. */
  public boolean isMpirun() {
    return launch.launcher().isMpi();
  }

  @Override
  public String toString() {
    return "rank %d of %d, %d of %d on its host"
        .formatted(rank(), size(), localRank(), localSize());
  }
}
