package io.github.ulysses4j.cli.ranks;

import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.cli.console.BadInputException;
import io.github.ulysses4j.cli.console.Converters;
import io.github.ulysses4j.cli.console.Seat;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.collectives.Ranks;
import java.time.Duration;
import java.util.Iterator;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.Option;
import picocli.CommandLine.TypeConversionException;

/** The options that every command shares: where it runs, and how it prints. */
public final class CommonOptions {
  /** Where the help lists these options: after a command's own. */
  private static final int ORDER = 100;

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
      order = ORDER,
      paramLabel = "P",
      converter = Converters.SmallCount.class,
      description =
          "Ranks in all (default: a launcher's processes, or one a GPU; on the CPU 4, or 1 for generate"
              + " and eval).")
  public @Nullable Integer ranks;

  @Option(
      names = "--strategy",
      order = ORDER + 1,
      paramLabel = "NAME",
      converter = Strategies.class,
      completionCandidates = Strategies.class,
      description = "One of ${COMPLETION-CANDIDATES} (default: ulysses; plan ranks all).")
  private @Nullable StrategyChoice strategy;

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
      names = "--contiguous",
      order = ORDER + 3,
      description = "ring, usp, allgather: give each rank one run of tokens, as suits a window.")
  private boolean contiguous;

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
  public long memoryLimit = Long.MAX_VALUE;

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
  public @Nullable Long givenSeed;

  @Option(names = "--json", order = ORDER + 9, description = "Print the report as JSON.")
  public boolean json;

  @Option(
      names = {"-h", "--help"},
      order = ORDER + 10,
      usageHelp = true,
      description = "Show this help and exit.")
  boolean help;

  /** Refuses what is wrong whatever the job. */
  public void check(Seat seat) {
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
        "--device is cuda, but colai runs only on the CPU. Use another strategy, or leave --device out.");
    checkAuto();
    if (threads != null) {
      BadInputException.require(
          threads <= MAX_THREADS,
          "--threads is %d, but the most is %d. Leave it out to use every processor.",
          threads,
          MAX_THREADS);
    }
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
    BadInputException.require(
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

  /** Returns the scheme for a group of ranks, or refuses settings that do not suit it or them. */
  public Scheme scheme(int ranks) {
    Scheme plain = Scheme.of(strategy());
    Integer ring = ringSize;
    Scheme ringed =
        ring == null
            ? plain
            : BadInputException.blaming("--ring-size", () -> plain.withRingSize(ring));
    BadInputException.require(
        ring == null || ranks % ring == 0,
        "--ring-size: The ring size is %s, but it must be a divisor of the %d ranks."
            + " Give one, or leave it out.",
        String.valueOf(ring),
        ranks);
    Integer groups = headGroups;
    Scheme grouped =
        groups == null
            ? ringed
            : BadInputException.blaming("--head-groups", () -> ringed.withHeadGroups(groups));
    Scheme laidOut = contiguous ? grouped.withContiguousLayout() : grouped;
    BadInputException.require(
        !contiguous || !laidOut.equals(grouped),
        "--contiguous is given, but %s has that layout anyway."
            + " Leave it out, or use ring, usp or allgather.",
        strategy());
    return laidOut;
  }

  static final class Strategies implements ITypeConverter<StrategyChoice>, Iterable<String> {
    private static final String AUTO = "auto";

    @Override
    public StrategyChoice convert(String text) {
      Optional<Strategy> named =
          Stream.of(Strategy.values()).filter(s -> s.name().equalsIgnoreCase(text)).findFirst();
      if (named.isEmpty() && !text.equalsIgnoreCase(AUTO)) {
        throw new TypeConversionException(
            "'%s' is not available. Give one of %s".formatted(text, String.join(", ", this)));
      }
      return new StrategyChoice(named);
    }

    @Override
    public Iterator<String> iterator() {
      return Stream.concat(Stream.of(Strategy.values()).map(Text::name), Stream.of(AUTO))
          .iterator();
    }
  }

  static final class Devices extends Converters.Choice<DeviceChoice> {
    Devices() {
      super(List.of(DeviceChoice.values()));
    }
  }
}
