package io.github.ulysses4j.cli.ranks;

import io.github.ulysses4j.cli.console.CommandEnvironment;
import java.io.IOException;
import java.util.Optional;

/**
 * A command's ranks: threads of this process, or the processes of a launcher such as {@code
 * mpirun}. A command gives the same body to either. Whoever opens a crew closes it.
 */
public sealed interface RankRunner extends AutoCloseable permits ThreadRankRunner, ProcessRankRunner {
  /** What every rank does. It shares nothing with the others but its team. */
  interface Body<T> {
    /** Returns the command's result on the leader, and nothing on the other ranks. */
    Optional<T> run(RankContext context) throws IOException;
  }

  /** Checks the options, sets up the process and finds the devices. Call it before any tensor. */
  static RankRunner open(CommandEnvironment env, CommonOptions common) throws IOException {
    return open(env, common, ThreadRankRunner.CPU_RANKS);
  }

  /** As the other {@code open}, with this many ranks by default for one process on the CPU. */
  static RankRunner open(CommandEnvironment env, CommonOptions common, int cpuRanks) throws IOException {
    return env.seat().size() > 1
        ? ProcessRankRunner.open(env, common)
        : ThreadRankRunner.open(env, common, cpuRanks);
  }

  Deployment deployment();

  /** Runs the body on every rank, and returns the leader's result if it is in this process. */
  <T> Optional<T> call(Body<T> body) throws IOException;

  @Override
  void close();
}
