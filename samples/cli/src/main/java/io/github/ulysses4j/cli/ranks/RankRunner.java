package io.github.ulysses4j.cli.ranks;

import io.github.ulysses4j.cli.console.CommandEnvironment;
import java.io.IOException;
import java.util.Optional;
import java.util.function.Consumer;

/**
 * Runs code on a command's ranks, which are threads of this process or the processes of a launcher
 * such as {@code mpirun}. The same code serves for both. The caller closes the runner.
 */
public sealed interface RankRunner extends AutoCloseable
    permits ThreadRankRunner, ProcessRankRunner {
  /** The code that every rank runs. Ranks communicate only through their {@link RankContext}. */
  interface Body<T> {
    /** Returns the command's result on the leader, and nothing on the other ranks. */
    Optional<T> run(RankContext context) throws IOException;
  }

  /**
   * Checks the options, sets up the process and opens the devices. Call it before using a tensor.
   */
  static RankRunner open(CommandEnvironment env, CommonOptions common) throws IOException {
    return open(env, common, ThreadRankRunner.CPU_RANKS);
  }

  /**
   * As the other {@code open}, but {@code cpuRanks} is the default number of threads as CPU ranks.
   */
  static RankRunner open(CommandEnvironment env, CommonOptions common, int cpuRanks)
      throws IOException {
    return env.processes() > 1
        ? ProcessRankRunner.open(env, common)
        : ThreadRankRunner.open(env, common, cpuRanks);
  }

  Deployment deployment();

  /** Runs the body on every rank, and returns the leader's result if it is in this process. */
  <T> Optional<T> call(Body<T> body) throws IOException;

  /** Runs a body that has no result on every rank. */
  default void run(Consumer<RankContext> body) throws IOException {
    var _ =
        call(
            context -> {
              body.accept(context);
              return Optional.empty();
            });
  }

  @Override
  void close();
}
