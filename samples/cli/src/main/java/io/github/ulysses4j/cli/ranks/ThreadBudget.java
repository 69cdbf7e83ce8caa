package io.github.ulysses4j.cli.ranks;

import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.SystemInfo;
import io.github.ulysses4j.cli.console.Text;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * Divides a host's processors among the job's processes, to set this one's worker threads.
 *
 * @param own how many processors this process may run on
 * @param shared how many processors the job has on this host
 * @param processes how many of the job's processes run on this host
 */
record ThreadBudget(int own, int shared, int processes) {
  private static final String PROPERTY = "ulysses4j.threads";

  static ThreadBudget of(CommandEnvironment env) {
    int usable = Runtime.getRuntime().availableProcessors();
    if (!env.launcherSetsRanks()) {
      return new ThreadBudget(usable, usable, 1);
    }
    SystemInfo system = env.system();
    // Under a CPU quota, which all processes share, Java reports fewer processors than the
    // affinity.
    boolean hasQuota = usable < system.ownProcessors().orElse(usable);
    int shared = hasQuota ? usable : Math.max(usable, system.launcherProcessors().orElse(usable));
    return new ThreadBudget(usable, shared, env.localProcesses());
  }

  int defaultThreads() {
    return Math.min(own, fairShare());
  }

  /**
   * Sets the number of worker threads, and returns any warning. Call it before any tensor is used.
   */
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
