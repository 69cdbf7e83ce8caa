package io.github.ulysses4j.gpucheck.step;

import io.github.ulysses4j.gpucheck.process.GpuMachine;
import io.github.ulysses4j.gpucheck.process.Jvm;
import io.github.ulysses4j.gpucheck.process.ProcessResult;
import io.github.ulysses4j.gpucheck.workload.ExpectedKernels;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/**
 * Runs the annotated tests of one JUnit class in a child JVM.
 *
 * @param annotation the class name of the annotation that selects the tests
 * @param sanitizer the compute-sanitizer tool to run the JVM under, or "" for none
 */
public record JUnitSuite(String testClass, String annotation, String sanitizer)
    implements CheckStep.Action {
  /** The system property that makes the stress step small enough for compute-sanitizer. */
  public static final String SMALL = "ulysses4j.check.small";

  /** The system property that makes the tests treat the emulator as a real GPU. */
  public static final String AS_HARDWARE = "ulysses4j.test.asHardware";

  static final String THREAD_BLOCKS = "ulysses4j.cuda.blocks";

  @Override
  public StepResult run(CheckStep step, GpuMachine machine, Duration limit)
      throws IOException, InterruptedException {
    String name = step.name();
    var command = new ArrayList<String>();
    Jvm jvm = Jvm.forTests();
    if (!sanitizer.isEmpty()) {
      Optional<Path> program = GpuMachine.findTool("compute-sanitizer");
      if (program.isEmpty()) {
        return StepResult.skipped(name, "There is no compute-sanitizer on PATH or in CUDA_HOME.");
      }
      command.addAll(
          List.of(program.get().toString(), "--tool", sanitizer, "--error-exitcode", "9"));
      // The library expects some API errors, as when it queries a pointer's attributes.
      command.addAll(List.of("--report-api-errors", "no"));
      // The tool makes barrier waits long, so they have no limit here. With only four thread
      // blocks,
      // each block processes many tiles and reuses its buffers, which is where a race would be.
      jvm = Jvm.asShipped().with(SMALL, "true").with(THREAD_BLOCKS, "4");
    }
    if (step.kernels() == CheckStep.Families.ONLY_AMPERE) {
      jvm = jvm.with(ExpectedKernels.PROPERTY, ExpectedKernels.AMPERE);
    }
    Path events = Files.write(machine.children().file(name + ".jsonl"), new byte[0]);
    command.addAll(
        jvm.with(AS_HARDWARE, "true")
            .command(JUnitSuiteMain.class, testClass, annotation, events.toString()));
    ProcessResult exit = machine.run(name, command, limit);
    return StepResult.of(name, exit, TestEvent.readAll(events));
  }
}
