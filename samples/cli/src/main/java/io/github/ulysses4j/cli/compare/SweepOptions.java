package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.cli.console.Converters;
import io.github.ulysses4j.cli.ranks.CommonOptions;
import io.github.ulysses4j.transformer.Refusal;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The options of {@code compare} that list what to sweep over. */
final class SweepOptions {

  private static final List<SweepVariant> ALL =
      Stream.concat(
              Stream.of(SweepVariant.OFF), Arrays.stream(Strategy.values()).map(SweepVariant::of))
          .toList();
  private static final List<SweepVariant> FOR_MODELS =
      List.of(SweepVariant.OFF, SweepVariant.of(Strategy.ULYSSES), SweepVariant.of(Strategy.RING));
  private static final List<Long> CPU_LENGTHS = List.of(1L << 10, 2L << 10, 4L << 10);
  private static final List<Long> GPU_LENGTHS = List.of(4L << 10, 8L << 10, 16L << 10, 32L << 10);

  @Option(
      names = {"--strategies", "--strategy"},
      split = ",",
      paramLabel = "NAME",
      converter = Variants.class,
      completionCandidates = Variants.class,
      description =
          "Some of ${COMPLETION-CANDIDATES} (default: all; with --model, off, ulysses and ring).")
  private @Nullable List<SweepVariant> variants;

  @Option(
      names = {"--lengths", "--seq"},
      split = ",",
      paramLabel = "N",
      description = "Tokens in a sequence (default: 1K,2K,4K; on GPUs 4K,8K,16K,32K).")
  private @Nullable List<Long> lengths;

  @Option(
      names = "--ranks",
      split = ",",
      paramLabel = "P",
      description = "Rank counts (default: a launcher's processes, one a GPU, or 4 on the CPU).")
  private @Nullable List<Integer> rankCounts;

  /** Refuses a list with nothing in it, such as a lone comma. */
  void check() {
    requireSome("--strategies", variants, "off,ulysses");
    requireSome("--lengths", lengths, "4K,16K");
    requireSome("--ranks", rankCounts, "2,4");
  }

  private static void requireSome(String option, @Nullable List<?> values, String example) {
    Refusal.require(
        values == null || !values.isEmpty(),
        "%s is an empty list. Give one such as %s.",
        option,
        example);
  }

  /**
   * Returns the variants in the order given, and refuses a setting that applies to none of them.
   */
  List<SweepVariant> variants(boolean ofModel, CommonOptions common) {
    List<SweepVariant> chosen = Objects.requireNonNullElse(variants, ofModel ? FOR_MODELS : ALL);
    chosen = chosen.stream().distinct().toList();
    Integer ringSize = common.ringSize;
    if (ringSize != null) {
      chosen = set(chosen, "--ring-size", it -> it.withRingSize(ringSize), Strategy.USP);
    }
    Integer headGroups = common.headGroups;
    if (headGroups != null) {
      chosen =
          set(
              chosen,
              "--head-groups",
              it -> it.withHeadGroups(headGroups),
              Strategy.ULYSSES,
              Strategy.ALLGATHER);
    }
    if (common.contiguous) {
      chosen =
          set(
              chosen,
              "--contiguous",
              Scheme::withContiguousLayout,
              Strategy.RING,
              Strategy.USP,
              Strategy.ALLGATHER);
    }
    return chosen;
  }

  private static List<SweepVariant> set(
      List<SweepVariant> variants,
      String option,
      UnaryOperator<Scheme> setting,
      Strategy... applicableStrategies) {
    List<String> names = Stream.of(applicableStrategies).map(Strategy::toString).toList();
    Refusal.require(
        variants.stream().map(SweepVariant::name).anyMatch(names::contains),
        "%s is given, but no strategy of the sweep takes it. Add %s to --strategies, or leave it out.",
        option,
        String.join(" or ", names));
    return variants.stream()
        .map(it -> names.contains(it.name()) ? SweepVariant.of(setting.apply(it.scheme())) : it)
        .toList();
  }

  /** Returns the lengths, in ascending order. */
  List<Long> lengths(boolean onGpus) {
    return ascending(Objects.requireNonNullElse(lengths, onGpus ? GPU_LENGTHS : CPU_LENGTHS));
  }

  /** Returns the rank counts in ascending order, or none if the user gave none. */
  List<Integer> givenRankCounts() {
    return rankCounts == null ? List.of() : ascending(rankCounts);
  }

  private static <T extends Comparable<T>> List<T> ascending(List<T> values) {
    return values.stream().distinct().sorted().toList();
  }

  static final class Variants extends Converters.Choice<SweepVariant> {
    Variants() {
      super("some", ALL, SweepVariant::name);
    }
  }
}
