package io.github.ulysses4j.gpucheck.step;

import io.github.ulysses4j.gpucheck.step.CheckStep.Families;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;

/**
 * Lists the steps of a bundle. It finds the GPU tests of the modules in the bundle's folder {@code
 * searched} by their annotation, and names the test classes in the folder {@code named} one by one.
 */
public final class BundleSteps {
  private static final String ROOT = "io.github.ulysses4j.";
  private static final String NEEDS_GPU = ROOT + "bindings.testing.NeedsGpu";
  private static final String STRESS = ROOT + "gpucheck.StressTest";
  private static final String NCCL_RANKS = ROOT + "gpucheck.NcclRanksTest";
  static final Set<String> MODULES_WITH_ATTENTION = Set.of("attention", "transformer");

  private BundleSteps() {}

  /** Returns the steps in the order that they run. If time runs short, later steps get less. */
  public static List<CheckStep> inBundle(Path bundle) throws IOException {
    var steps = new ArrayList<CheckStep>();
    steps.add(suite(ROOT + "cli.ReferenceCases$OnOneRank", Families.EITHER));
    steps.add(suite(ROOT + "cli.ReferenceCases$OnFourRanks", Families.EITHER));
    try (var modules = Files.list(bundle.resolve("searched"))) {
      modules.sorted().forEach(module -> steps.addAll(suitesOf(module)));
    }
    for (String tool : List.of("memcheck", "synccheck", "racecheck")) {
      var stress = new JUnitSuite(STRESS, NEEDS_GPU, tool);
      steps.add(new CheckStep("sanitizer." + tool, Families.EITHER, false, stress));
    }
    steps.add(heavy("stress", new JUnitSuite(STRESS, NEEDS_GPU, "")));
    steps.add(heavy("million-on-1", new MillionTokenRun(1)));
    steps.add(heavy("million-on-4", new MillionTokenRun(4)));
    steps.add(heavy("nccl-ranks", new JUnitSuite(NCCL_RANKS, NEEDS_GPU, "")));
    return steps;
  }

  private static CheckStep heavy(String name, CheckStep.Action action) {
    return new CheckStep("heavy." + name, Families.EITHER, true, action);
  }

  private static List<CheckStep> suitesOf(Path module) {
    List<String> classes = AnnotatedTests.classesIn(module, NEEDS_GPU, false);
    if (classes.isEmpty()) {
      throw new IllegalStateException(module + " has no GPU tests. Pack the bundle again.");
    }
    if (!MODULES_WITH_ATTENTION.contains(module.getFileName().toString())) {
      return classes.stream().map(name -> suite(name, Families.NONE)).toList();
    }
    List<String> onAmpere = AnnotatedTests.classesIn(module, NEEDS_GPU, true);
    return classes.stream()
        .map(name -> suite(name, onAmpere.contains(name) ? Families.EITHER : Families.ONLY_HOPPER))
        .toList();
  }

  /** The step's name is the class's, with {@code suites.} in place of the root package. */
  private static CheckStep suite(String testClass, Families kernels) {
    String title = testClass.replace(ROOT, "suites.").replace('$', '.');
    return new CheckStep(title, kernels, false, new JUnitSuite(testClass, NEEDS_GPU, ""));
  }
}
