package io.github.ulysses4j.gpucheck.suite;

import io.github.ulysses4j.gpucheck.process.Exit;
import io.github.ulysses4j.gpucheck.process.Jvm;
import io.github.ulysses4j.gpucheck.process.Machine;
import io.github.ulysses4j.gpucheck.workload.KernelChoice;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/**
 * The tests of one class that carry an annotation, run in a JVM of their own.
 *
 * @param marker the annotation's class name
 * @param sanitizer the tool of compute-sanitizer that the JVM runs under, or nothing
 */
public record Suite(
    String title,
    String testClass,
    String marker,
    Families kernels,
    boolean runsAlone,
    String sanitizer)
    implements Step {
  /** The system property that makes the stress step small enough for compute-sanitizer. */
  public static final String SMALL = "ulysses4j.check.small";

  /** The system property that makes the tests take the emulator for a real GPU. */
  private static final String AS_HARDWARE = "ulysses4j.test.asHardware";

  /** The attention kernels that a suite runs. */
  enum Families {
    NONE,
    EITHER,
    ONLY_HOPPER,
    ONLY_AMPERE
  }

  @Override
  public String name() {
    return title + (kernels == Families.ONLY_AMPERE ? ON_AMPERE : "");
  }

  @Override
  public boolean runsAttention() {
    return kernels != Families.NONE;
  }

  @Override
  public Optional<Step> onAmpere() {
    return kernels == Families.EITHER
        ? Optional.of(
            new Suite(title, testClass, marker, Families.ONLY_AMPERE, runsAlone, sanitizer))
        : Optional.empty();
  }

  @Override
  public SuiteResult run(Machine machine, Duration limit) throws IOException, InterruptedException {
    var command = new ArrayList<String>();
    Jvm jvm = Jvm.forTests();
    if (!sanitizer.isEmpty()) {
      Optional<Path> program = Machine.findTool("compute-sanitizer");
      if (program.isEmpty()) {
        return SuiteResult.skipped(
            name(), "There is no compute-sanitizer on PATH or in CUDA_HOME.");
      }
      command.addAll(
          List.of(program.get().toString(), "--tool", sanitizer, "--error-exitcode", "9"));
      // The library provokes errors on purpose, as when it asks what a pointer is.
      command.addAll(List.of("--report-api-errors", "no"));
      // No limit on waits, which the tool makes long. With few blocks, each takes many strips and
      // so uses its buffers again, which is where a race would be.
      jvm = Jvm.asShipped().with(SMALL, "true").with("ulysses4j.cuda.blocks", "4");
    }
    if (kernels == Families.ONLY_AMPERE) {
      jvm = jvm.with(KernelChoice.PROPERTY, KernelChoice.AMPERE);
    }
    Path events = Files.write(machine.children().file(name() + ".jsonl"), new byte[0]);
    command.addAll(
        jvm.with(AS_HARDWARE, "true")
            .command(SuiteMain.class, testClass, marker, events.toString()));
    Exit exit = machine.run(name(), command, limit);
    return SuiteResult.of(name(), exit, Event.readAll(events));
  }
}
