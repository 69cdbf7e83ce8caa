package io.github.ulysses4j.gpucheck.step;

import io.github.ulysses4j.gpucheck.process.GpuMachine;
import java.io.IOException;
import java.time.Duration;
import java.util.Optional;

/**
 * A part of the check that runs in its own processes, and passes or fails.
 *
 * @param runsAlone whether it needs the whole GPU, so that no other step may run at the same time
 */
public record CheckStep(String title, Families kernels, boolean runsAlone, Action action) {
  /** The families of attention kernels that a step can run on. */
  public enum Families {
    /** The step runs no attention kernel. */
    NONE,
    EITHER,
    ONLY_HOPPER,
    ONLY_AMPERE
  }

  /** What a step does. */
  public sealed interface Action permits JUnitSuite, MillionTokenRun, ShellCommand {
    StepResult run(CheckStep step, GpuMachine machine, Duration limit)
        throws IOException, InterruptedException;
  }

  public String name() {
    return title + (kernels == Families.ONLY_AMPERE ? " on Ampere" : "");
  }

  /** Returns this step restricted to the Ampere kernels, if it can run on either family. */
  public Optional<CheckStep> onAmpere() {
    return Optional.of(new CheckStep(title, Families.ONLY_AMPERE, runsAlone, action))
        .filter(_ -> kernels == Families.EITHER);
  }
}
