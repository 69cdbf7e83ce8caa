package io.github.ulysses4j.cli.ranks;

import io.github.ulysses4j.cli.console.Host;
import io.github.ulysses4j.cli.console.Machine;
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
record Cores(int own, int shared, int processes) {
  private static final String PROPERTY = "ulysses4j.threads";

  static Cores of(Host host) {
    int usable = Runtime.getRuntime().availableProcessors();
    if (!host.seat().setsRanks()) {
      return new Cores(usable, usable, 1);
    }
    Machine machine = host.machine();
    // Java counts fewer than the process may run on under a CPU quota, which all of them share.
    boolean hasQuota = usable < machine.ownProcessors().orElse(usable);
    int shared = hasQuota ? usable : Math.max(usable, machine.launcherProcessors().orElse(usable));
    return new Cores(usable, shared, host.seat().localSize());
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
