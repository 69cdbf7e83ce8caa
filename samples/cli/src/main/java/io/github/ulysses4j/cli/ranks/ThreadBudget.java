package io.github.ulysses4j.cli.ranks;

import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.SystemInfo;
import io.github.ulysses4j.cli.console.Text;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * How many worker threads this process should have, among the processes of its host.
 *
 * @param own how many processors this process may run on
 * @param shared how many the job has on this host
 * @param processes how many of the job's processes share those
 */
record ThreadBudget(int own, int shared, int processes) {
  private static final String PROPERTY = "ulysses4j.threads";

  static ThreadBudget of(CommandEnvironment env) {
    int usable = Runtime.getRuntime().availableProcessors();
    if (!env.seat().setsRanks()) {
      return new ThreadBudget(usable, usable, 1);
    }
    SystemInfo system = env.system();
    // Java counts fewer than the process may run on under a CPU quota, which all of them share.
    boolean hasQuota = usable < system.ownProcessors().orElse(usable);
    int shared = hasQuota ? usable : Math.max(usable, system.launcherProcessors().orElse(usable));
    return new ThreadBudget(usable, shared, env.seat().localSize());
  }

  int defaultThreads() {
    return Math.min(own, fairShare());
  }

  /** Sets the number of workers, which no tensor may have used yet, and returns any warning. */
  Optional<String> claim(@Nullable Integer threads) {
    if (threads != null) {
      System.setProperty(PROPERTY, threads.toString());
    } else if (processes > 1) {
      System.getProperties().putIfAbsent(PROPERTY, String.valueOf(defaultThreads()));
    }
    return warning(threads);
  }

  Optional<String> warning(@Nullable Integer threads) {
    int wanted = threads == null ? fairShare() : Math.min(threads, shared);
    return own >= wanted
        ? Optional.empty()
        : Optional.of(
            ("Warning: the launcher bound a rank to %s, but it could use %d."
                    + " Pass --bind-to none to mpirun, or --cpus-per-task to srun.")
                .formatted(Text.count(own, "processor"), wanted));
  }

  private int fairShare() {
    return Math.max(1, shared / processes);
  }
}
