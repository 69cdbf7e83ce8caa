package io.github.ulysses4j.cli;

import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Ranks;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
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
      description = "Ranks in all (default: a launcher's processes, one a GPU, or 4 on the CPU).")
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
      names = "--ring-size",
      order = ORDER + 2,
      paramLabel = "R",
      converter = Converters.SmallCount.class,
      description =
          "usp: the groups round its ring, which must divide the ranks (default: chosen).")
  private @Nullable Integer ringSize;

  @Option(
      names = "--head-groups",
      order = ORDER + 3,
      paramLabel = "G",
      converter = Converters.SmallCount.class,
      description = "ulysses, allgather: move the heads in G groups, each behind another's kernel.")
  private @Nullable Integer headGroups;

  @Option(
      names = "--device",
      order = ORDER + 4,
      paramLabel = "NAME",
      converter = Devices.class,
      completionCandidates = Devices.class,
      description = "One of ${COMPLETION-CANDIDATES} (default: auto, which is cuda if it works).")
  DeviceChoice device = DeviceChoice.AUTO;

  @Option(
      names = "--threads",
      order = ORDER + 5,
      paramLabel = "T",
      converter = Converters.SmallCount.class,
      description = "Worker threads of this process (default: its share of the host's processors).")
  @Nullable Integer threads;

  @Option(
      names = "--memory-limit",
      order = ORDER + 6,
      paramLabel = "SIZE",
      converter = Converters.Bytes.class,
      description = "The most memory that a rank may use, such as 1.5G.")
  long memoryLimit = Long.MAX_VALUE;

  @Option(
      names = "--timeout",
      order = ORDER + 7,
      paramLabel = "SECONDS",
      converter = Converters.Seconds.class,
      description = "How long to wait for a rank while no work gets done (default: 600).")
  Duration timeout = Duration.ofMinutes(10);

  @Option(
      names = "--seed",
      order = ORDER + 8,
      paramLabel = "N",
      description = "Seeds all that is random (default: 0).")
  @Nullable Long givenSeed;

  @Option(names = "--json", order = ORDER + 9, description = "Print the report as JSON.")
  boolean json;

  @Option(
      names = {"-h", "--help"},
      order = ORDER + 10,
      usageHelp = true,
      description = "Show this help and exit.")
  boolean help;

  /** Refuses what is wrong whatever the job. */
  void check(Seat seat) {
    if (ranks != null && seat.setsRanks()) {
      BadInputException.require(
          ranks == seat.size(),
          "--ranks is %d, but the launcher started %d, and each process is one rank."
              + " Leave it out, or start %d processes.",
          ranks,
          seat.size(),
          ranks);
    } else if (ranks != null) {
      int given = ranks;
      var _ = BadInputException.blaming("--ranks", () -> Ranks.of(given));
    }
    BadInputException.require(
        !insistsOnGpus() || mayUseGpus(),
        "--device is cuda, but %s runs only on the CPU. Use another strategy, or leave --device out.",
        strategy);
    if (threads != null) {
      BadInputException.require(
          threads <= MAX_THREADS,
          "--threads is %d, but the most is %d. Leave it out to use every processor.",
          threads,
          MAX_THREADS);
    }
  }

  long seed() {
    return Objects.requireNonNullElse(givenSeed, 0L);
  }

  boolean insistsOnGpus() {
    return device == DeviceChoice.CUDA;
  }

  boolean mayUseGpus() {
    return device != DeviceChoice.CPU && strategy != Strategy.COLAI;
  }

  /** Returns the strategy, or refuses settings that do not suit it or the ranks. */
  SequenceParallelAttention attention(Communicator world) {
    var plain = SequenceParallelAttention.of(strategy, world);
    Integer ring = ringSize;
    var ringed =
        ring == null
            ? plain
            : BadInputException.blaming("--ring-size", () -> plain.withRingSize(ring));
    Integer groups = headGroups;
    return groups == null
        ? ringed
        : BadInputException.blaming("--head-groups", () -> ringed.withHeadGroups(groups));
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
