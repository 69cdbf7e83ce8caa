package io.github.ulysses4j.cli.console;

/**
 * This process's place among those that a launcher started.
 *
 * @param localRank its number among the processes of its host
 * @param localSize how many processes its host has
 * @param isMpirun whether the launcher is {@code mpirun}
 */
public record Seat(int rank, int size, int localRank, int localSize, boolean isMpirun) {
  /** That of a process with no launcher. */
  public static final Seat ALONE = new Seat(0, 1, 0, 1, false);

  /** Throws {@link IllegalStateException} if a launcher's variables make no sense. */
  public static Seat ofProcess() {
    return io.github.ulysses4j.collectives.Placement.fromEnvironment()
        .map(it -> new Seat(it.rank(), it.size(), it.localRank(), it.localSize(), it.isMpirun()))
        .orElse(ALONE);
  }

  /**
   * Returns whether the launcher's processes are the ranks. The one task of {@code srun} may be a
   * shell, or meant to drive several GPUs, so it starts threads as usual.
   */
  public boolean setsRanks() {
    return size > 1 || isMpirun;
  }
}
