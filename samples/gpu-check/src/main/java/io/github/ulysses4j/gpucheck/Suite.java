package io.github.ulysses4j.gpucheck;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/**
 * The tests of one class that carry an annotation, run in a JVM of their own.
 *
 * @param marker the annotation's class name
 */
record Suite(String testClass, String marker) {
  private static final String NEEDS_GPU = "io.github.ulysses4j.bindings.testing.NeedsGpu";

  /** Returns the bundle's suites. If time runs short, it is the later ones that get less. */
  static List<Suite> inBundle(Path bundle) throws IOException {
    var classes = new ArrayList<String>();
    classes.add("io.github.ulysses4j.cli.ReferenceCases$OnOneRank");
    classes.add("io.github.ulysses4j.cli.ReferenceCases$OnFourRanks");
    try (var modules = Files.list(bundle.resolve("searched"))) {
      modules.sorted().forEach(root -> classes.addAll(MarkedTests.classesIn(root, NEEDS_GPU)));
    }
    // Last, since NCCL calls two ranks on one GPU experimental, and they may hang.
    classes.add("io.github.ulysses4j.gpucheck.TwoNcclRanksTest");
    return classes.stream().map(name -> new Suite(name, NEEDS_GPU)).toList();
  }

  /** Returns a name such as {@code memory.CudaDeviceTest}. */
  String name() {
    return testClass.replace("io.github.ulysses4j.", "").replace('$', '.');
  }

  SuiteResult run(Children children, Map<String, String> environment, Duration limit)
      throws IOException, InterruptedException {
    Path events = Files.write(children.file(name() + ".jsonl"), new byte[0]);
    List<String> command = Children.java(SuiteMain.class, testClass, marker, events.toString());
    Children.Exit exit = children.run(name(), command, environment, limit);
    return SuiteResult.of(name(), exit, Event.readAll(events));
  }
}
