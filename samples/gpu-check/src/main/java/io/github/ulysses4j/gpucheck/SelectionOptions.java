package io.github.ulysses4j.gpucheck;

import io.github.ulysses4j.gpucheck.step.BundleSteps;
import io.github.ulysses4j.gpucheck.step.CheckStep;
import io.github.ulysses4j.gpucheck.step.ShellCommand;
import io.github.ulysses4j.gpucheck.timing.KernelVariant;
import io.github.ulysses4j.gpucheck.timing.TimingGrid;
import io.github.ulysses4j.gpucheck.timing.TimingHarness;
import io.github.ulysses4j.gpucheck.timing.TimingPoint;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The options that choose what runs. Bad values throw {@link IllegalArgumentException}. */
final class SelectionOptions {
  private static final String TIMINGS = "timings";
  private static final int MAX_PROFILES = 12;

  @Option(
      names = "--only",
      split = ",",
      paramLabel = "NAME",
      description =
          "Runs only the steps whose names contain one of these, such as suites, sanitizer, heavy or timings.")
  private @Nullable List<String> only;

  @Option(
      names = "--kernels",
      paramLabel = "both|auto|ampere",
      description =
          "On sm_90, runs each suite on the Hopper and the Ampere kernels (both, the default), on Ampere only after a failure (auto), or on Ampere alone.")
  private CheckPlan.Kernels kernels = CheckPlan.Kernels.BOTH;

  @Option(
      names = "--also",
      paramLabel = "COMMAND",
      description = "Runs a shell command as one more step.")
  private List<String> also = new ArrayList<>();

  @Option(
      names = "--tune",
      description = "Checks and times the kernels' variants. Without --only, nothing else runs.")
  private boolean tune;

  @Option(
      names = "--points",
      paramLabel = "REGEX",
      description = "Times only the points whose names contain a match.")
  private @Nullable Pattern points;

  @Option(
      names = "--variants",
      paramLabel = "FOLDER",
      description = "The variants, in place of the bundle's.")
  private @Nullable Path variants;

  @Option(
      names = "--profile",
      paramLabel = "REGEX",
      description =
          "Profiles with ncu each call whose name contains a match, such as 'shipped forward d128 causal 16K 16:16'. Without --only or --tune, nothing else runs.")
  private @Nullable Pattern profile;

  @Option(
      names = "--jobs",
      paramLabel = "N",
      description = "The suites to run at once. Default here: ${DEFAULT-VALUE}")
  private int jobs = Math.clamp(Runtime.getRuntime().availableProcessors() / 3, 1, 5);

  /** Returns the names of the steps, of the variants and of the points. */
  List<String> names(Path bundle) throws IOException {
    return Stream.of(
            stepNames(BundleSteps.inBundle(bundle)),
            variantsIn(bundle).stream().map(each -> "variant: " + each.name()),
            TimingGrid.all().stream().map(each -> "point: " + each.name()))
        .flatMap(each -> each)
        .toList();
  }

  /** Tells whether some of the default check is left out. */
  boolean isPartial() {
    return only != null
        || tune
        || profile != null
        || points != null
        || kernels != CheckPlan.Kernels.BOTH;
  }

  CheckPlan plan(Path bundle) throws IOException {
    require(jobs >= 1, "--jobs is " + jobs + ", but must be at least 1.");
    require(
        only == null || (!only.isEmpty() && !only.contains("")),
        "--only has an empty name. Leave the option out to run every step.");
    List<CheckStep> all = BundleSteps.inBundle(bundle);
    for (String part : only == null ? List.<String>of() : only) {
      require(
          stepNames(all).anyMatch(name -> matches(name, part)),
          "No step has '" + part + "' in its name. --list prints the names.");
    }
    var steps = new ArrayList<CheckStep>();
    for (String command : also) {
      String name = "also." + (steps.size() + 1);
      steps.add(new CheckStep(name, CheckStep.Families.NONE, false, new ShellCommand(command)));
    }
    all.stream().filter(step -> isChosen(step.name())).forEach(steps::add);
    require(
        points == null || tune || isChosen(TIMINGS),
        "--points chooses what is timed, but nothing is. Add --tune, or name timings in --only.");
    require(
        variants == null || tune || profile != null,
        "--variants names what --tune and --profile run. Add one of those.");
    List<KernelVariant> allVariants = variantsIn(bundle);
    return new CheckPlan(
        steps,
        all.stream().map(CheckStep::name).toList(),
        kernels,
        jobs,
        isChosen(TIMINGS) ? pointsOr(TimingGrid.all()) : List.of(),
        tune ? pointsOr(TimingGrid.forTuning()) : List.of(),
        allVariants,
        profiles(allVariants));
  }

  private List<TimingPoint> pointsOr(List<TimingPoint> byDefault) {
    Pattern pattern = points;
    if (pattern == null) {
      return byDefault;
    }
    List<TimingPoint> found =
        TimingGrid.all().stream().filter(each -> pattern.matcher(each.name()).find()).toList();
    require(
        !found.isEmpty(), "--points '" + pattern + "' finds no point. --list prints the names.");
    return found;
  }

  private List<TimingHarness.Profile> profiles(List<KernelVariant> allVariants) {
    if (profile == null) {
      return List.of();
    }
    List<TimingHarness.Profile> found = TimingHarness.profiles(profile, allVariants);
    require(
        !found.isEmpty() && found.size() <= MAX_PROFILES,
        ("--profile '%s' finds %d calls, but must find 1 to %d. A call's name is that of a variant"
                + " or a peer (cudnn, flash, efficient or flex), and then that of a point."
                + " --list prints the variants and the points.")
            .formatted(profile, found.size(), MAX_PROFILES));
    return found;
  }

  private List<KernelVariant> variantsIn(Path bundle) {
    Path folder = variants == null ? bundle.resolve("variants") : variants;
    List<KernelVariant> others;
    try {
      others = KernelVariant.allIn(folder);
    } catch (IOException e) {
      throw new IllegalArgumentException(
          "Cannot read the variants in %s (%s). Each must be a folder with a variant.properties."
              .formatted(folder, e),
          e);
    }
    for (KernelVariant each : others) {
      require(
          !TimingHarness.isReserved(each.name()),
          "The name " + each.name() + " is reserved. Rename that variant's folder.");
    }
    return Stream.concat(Stream.of(KernelVariant.shipped()), others.stream()).toList();
  }

  private boolean isChosen(String name) {
    return only == null
        ? !tune && profile == null
        : only.stream().anyMatch(part -> matches(name, part));
  }

  private static Stream<String> stepNames(List<CheckStep> steps) {
    return Stream.concat(steps.stream().map(CheckStep::name), Stream.of(TIMINGS));
  }

  private static boolean matches(String name, String part) {
    return name.toLowerCase(Locale.ROOT).contains(part.toLowerCase(Locale.ROOT));
  }

  static void require(boolean condition, String message) {
    if (!condition) {
      throw new IllegalArgumentException(message);
    }
  }
}
