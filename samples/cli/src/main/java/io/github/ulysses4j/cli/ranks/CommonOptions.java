package io.github.ulysses4j.cli.ranks;

import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.Converters;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.transformer.Refusal;
import java.time.Duration;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The options that every command shares: where it runs, and how it prints. */
public final class CommonOptions {

  private static final int MAX_THREADS = 4096;

  enum DeviceChoice {
    AUTO,
    CPU,
    CUDA
  }

  /** A strategy, or none for {@code auto}. */
  record StrategyChoice(Optional<Strategy> strategy) {}

  @Option(
      names = "--ranks",
      paramLabel = "P",
      description =
          "Ranks in all (default: a launcher's processes, or one a GPU; on the CPU 4, or 1 for generate"
              + " and eval).")
  public @Nullable Integer ranks;

  @Option(
      names = "--strategy",
      paramLabel = "NAME",
      converter = Strategies.class,
      completionCandidates = Strategies.class,
      description = "One of ${COMPLETION-CANDIDATES} (default: ulysses; plan ranks all).")
  private @Nullable StrategyChoice strategy;

  @Option(
      names = "--ring-size",
      paramLabel = "R",
      description =
          "usp: how many groups of ranks form the ring; must divide the ranks (default: chosen).")
  public @Nullable Integer ringSize;

  @Option(
      names = "--head-groups",
      paramLabel = "G",
      description =
          "ulysses, allgather: send the heads in G groups, to overlap transfers with compute.")
  public @Nullable Integer headGroups;

  @Option(
      names = "--contiguous",
      description =
          "ring, usp, allgather: give each rank consecutive tokens, which suits a sliding window.")
  public boolean contiguous;

  @Option(
      names = "--device",
      paramLabel = "NAME",
      description = "One of auto, cpu, cuda (default: auto, which is cuda if it works).")
  DeviceChoice device = DeviceChoice.AUTO;

  @Option(
      names = "--threads",
      paramLabel = "T",
      description = "Worker threads of this process (default: its share of the host's processors).")
  @Nullable Integer threads;

  @Option(
      names = "--memory-limit",
      paramLabel = "SIZE",
      converter = Converters.Bytes.class,
      description = "The most memory that a rank may use, such as 1.5G.")
  public long memoryLimit = Long.MAX_VALUE;

  @Option(
      names = "--timeout",
      paramLabel = "SECONDS",
      description = "How long to wait for a rank while no work gets done (default: 600).")
  Duration timeout = Duration.ofMinutes(10);

  @Option(
      names = "--seed",
      converter = Converters.AnyLong.class,
      paramLabel = "N",
      description = "Seeds all that is random (default: 0).")
  public @Nullable Long givenSeed;

  @Option(names = "--json", description = "Print the report as JSON.")
  public boolean json;

  @Option(
      names = {"-h", "--help"},
      usageHelp = true,
      description = "Show this help and exit.")
  boolean help;

  /** Refuses options that are wrong for any job. */
  public void check(CommandEnvironment env) {
    if (ranks != null && env.launcherSetsRanks()) {
      Refusal.require(
          ranks == env.processes(),
          "--ranks is %d, but the launcher started %d, and each process is one rank."
              + " Leave it out, or start %d processes.",
          ranks,
          env.processes(),
          ranks);
    } else if (ranks != null) {
      int given = ranks;
      var _ = Refusal.blaming("--ranks", () -> Ranks.of(given));
    }
    Refusal.require(
        !insistsOnGpus() || mayUseGpus(),
        "--device is cuda, but colai runs only on the CPU. Use another strategy, or leave --device out.");
    checkAuto();
    Refusal.require(
        threads == null || threads <= MAX_THREADS,
        "--threads is %d, but the most is %d. Leave it out to use every processor.",
        threads,
        MAX_THREADS);
  }

  public long seed() {
    return Objects.requireNonNullElse(givenSeed, 0L);
  }

  boolean insistsOnGpus() {
    return device == DeviceChoice.CUDA;
  }

  boolean mayUseGpus() {
    return device != DeviceChoice.CPU && strategy() != Strategy.COLAI;
  }

  public boolean isAuto() {
    return strategy != null && strategy.strategy().isEmpty();
  }

  private Strategy strategy() {
    return strategy == null ? Strategy.ULYSSES : strategy.strategy().orElse(Strategy.ULYSSES);
  }

  private boolean hasSettings() {
    return ringSize != null || headGroups != null || contiguous;
  }

  private void checkAuto() {
    Refusal.require(
        !isAuto() || !hasSettings(),
        "--strategy auto chooses --ring-size, --head-groups and --contiguous too."
            + " Leave them out, or name a strategy.");
  }

  /** Returns the scheme that the options name, if they name any. */
  public Optional<Scheme> givenScheme(int ranks) {
    checkAuto();
    return isAuto() || (strategy == null && !hasSettings())
        ? Optional.empty()
        : Optional.of(scheme(ranks));
  }

  /**
   * Returns the scheme for a group, or refuses settings that do not suit the strategy or the group.
   */
  public Scheme scheme(int ranks) {
    Scheme plain = Scheme.of(strategy());
    Integer ring = ringSize;
    Scheme ringed =
        ring == null ? plain : Refusal.blaming("--ring-size", () -> plain.withRingSize(ring));
    Refusal.require(
        ring == null || ranks % ring == 0,
        "--ring-size: The ring size is %s, but it must be a divisor of the %d ranks."
            + " Give one, or leave it out.",
        ring,
        ranks);
    Integer groups = headGroups;
    Scheme grouped =
        groups == null
            ? ringed
            : Refusal.blaming("--head-groups", () -> ringed.withHeadGroups(groups));
    Scheme laidOut = contiguous ? grouped.withContiguousLayout() : grouped;
    Refusal.require(
        !contiguous || !laidOut.equals(grouped),
        "--contiguous is given, but %s has that layout anyway."
            + " Leave it out, or use ring, usp or allgather.",
        strategy());
    return laidOut;
  }

  static final class Strategies extends Converters.Choice<StrategyChoice> {
    Strategies() {
      super(
          "one",
          Stream.concat(
                  Stream.of(Strategy.values()).map(Optional::of),
                  Stream.of(Optional.<Strategy>empty()))
              .map(StrategyChoice::new)
              .toList(),
          choice -> choice.strategy().map(Text::name).orElse("auto"));
    }
  }
}
