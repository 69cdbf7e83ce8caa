package io.github.ulysses4j.cli;

import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.collectives.Ranks;
import java.time.Duration;
import java.util.List;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The options that every command shares: where it runs, and how it prints. */
final class CommonOptions {
  /** Where the help lists these options: after a command's own. */
  private static final int ORDER = 100;

  private static final int MAX_THREADS = 4096;

  enum DeviceChoice {
    AUTO,
    CPU,
    CUDA
  }

  @Option(
      names = "--ranks",
      order = ORDER,
      paramLabel = "P",
      converter = Converters.SmallCount.class,
      description = "Ranks that share the sequence (default: one a GPU, or 4 on the CPU).")
  @Nullable Integer ranks;

  @Option(
      names = "--strategy",
      order = ORDER + 1,
      paramLabel = "NAME",
      converter = Strategies.class,
      completionCandidates = Strategies.class,
      description = "One of ${COMPLETION-CANDIDATES} (default: ulysses).")
  Strategy strategy = Strategy.ULYSSES;

  @Option(
      names = "--device",
      order = ORDER + 2,
      paramLabel = "NAME",
      converter = Devices.class,
      completionCandidates = Devices.class,
      description = "One of ${COMPLETION-CANDIDATES} (default: auto, which is cuda if it works).")
  DeviceChoice device = DeviceChoice.AUTO;

  @Option(
      names = "--threads",
      order = ORDER + 3,
      paramLabel = "T",
      converter = Converters.SmallCount.class,
      description = "Worker threads, for all ranks together (default: one a processor).")
  @Nullable Integer threads;

  @Option(
      names = "--memory-limit",
      order = ORDER + 4,
      paramLabel = "SIZE",
      converter = Converters.Bytes.class,
      description = "The most memory that a rank may use, such as 1.5G.")
  long memoryLimit = Long.MAX_VALUE;

  @Option(
      names = "--timeout",
      order = ORDER + 5,
      paramLabel = "SECONDS",
      converter = Converters.Seconds.class,
      description = "How long to wait for a rank while no work gets done (default: 600).")
  Duration timeout = Duration.ofMinutes(10);

  @Option(
      names = "--seed",
      order = ORDER + 6,
      paramLabel = "N",
      description = "Seeds random tensors and dropout (default: 0).")
  long seed;

  @Option(names = "--json", order = ORDER + 7, description = "Print the report as JSON.")
  boolean json;

  @Option(
      names = {"-h", "--help"},
      order = ORDER + 8,
      usageHelp = true,
      description = "Show this help and exit.")
  boolean help;

  /** Checks the options and sets up the process. Call it before any tensor is touched. */
  void apply() {
    if (ranks != null) {
      int given = ranks;
      var _ = BadInputException.blaming("--ranks", () -> Ranks.of(given));
    }
    if (threads != null) {
      BadInputException.require(
          threads <= MAX_THREADS,
          "--threads is %d, but the most is %d. Leave it out to use every processor.",
          threads,
          MAX_THREADS);
      System.setProperty("ulysses4j.threads", threads.toString());
    }
  }

  static final class Strategies extends Converters.Choice<Strategy> {
    Strategies() {
      super(List.of(Strategy.values()));
    }
  }

  static final class Devices extends Converters.Choice<DeviceChoice> {
    Devices() {
      super(List.of(DeviceChoice.values()));
    }
  }
}
