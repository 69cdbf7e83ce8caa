package io.github.ulysses4j.gpucheck.suite;

import io.github.ulysses4j.gpucheck.suite.Suite.Families;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;

/** The list of a bundle's steps. */
public final class Steps {
  private static final String ROOT = "io.github.ulysses4j.";
  private static final String NEEDS_GPU = ROOT + "bindings.testing.NeedsGpu";
  private static final String STRESS = ROOT + "gpucheck.StressTest";
  private static final Set<String> MODULES_WITH_ATTENTION = Set.of("attention", "transformer");

  private Steps() {}

  /** Returns them in their order. If time runs short, it is the later ones that get less. */
  public static List<Step> inBundle(Path bundle) throws IOException {
    var steps = new ArrayList<Step>();
    steps.add(suite(ROOT + "cli.ReferenceCases$OnOneRank", Families.EITHER));
    steps.add(suite(ROOT + "cli.ReferenceCases$OnFourRanks", Families.EITHER));
    try (var modules = Files.list(bundle.resolve("searched"))) {
      modules.sorted().forEach(module -> steps.addAll(suitesOf(module)));
    }
    for (String tool : List.of("memcheck", "synccheck", "racecheck")) {
      steps.add(new Suite("sanitizer." + tool, STRESS, NEEDS_GPU, Families.EITHER, false, tool));
    }
    steps.add(new Suite("heavy.stress", STRESS, NEEDS_GPU, Families.EITHER, true, ""));
    steps.add(new MillionTokens(1, false));
    steps.add(new MillionTokens(4, false));
    String nccl = ROOT + "gpucheck.NcclRanksTest";
    steps.add(new Suite("heavy.nccl-ranks", nccl, NEEDS_GPU, Families.EITHER, true, ""));
    return steps;
  }

  private static List<Suite> suitesOf(Path module) {
    List<String> classes = MarkedTests.classesIn(module, NEEDS_GPU, false);
    if (!MODULES_WITH_ATTENTION.contains(module.getFileName().toString())) {
      return classes.stream().map(name -> suite(name, Families.NONE)).toList();
    }
    List<String> onAmpere = MarkedTests.classesIn(module, NEEDS_GPU, true);
    return classes.stream()
        .map(name -> suite(name, onAmpere.contains(name) ? Families.EITHER : Families.ONLY_HOPPER))
        .toList();
  }

  /** Its name is like {@code suites.memory.CudaDeviceTest}. */
  private static Suite suite(String testClass, Families kernels) {
    String title = testClass.replace(ROOT, "suites.").replace('$', '.');
    return new Suite(title, testClass, NEEDS_GPU, kernels, false, "");
  }
}
