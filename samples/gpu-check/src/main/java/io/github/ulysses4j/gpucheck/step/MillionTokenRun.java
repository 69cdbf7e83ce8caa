package io.github.ulysses4j.gpucheck.step;

import io.github.ulysses4j.gpucheck.process.ChildJson;
import io.github.ulysses4j.gpucheck.process.GpuMachine;
import io.github.ulysses4j.gpucheck.process.Jvm;
import io.github.ulysses4j.gpucheck.process.ProcessResult;
import io.github.ulysses4j.gpucheck.workload.ExpectedKernels;
import java.io.IOException;
import java.time.Duration;
import java.util.Map;

/** Runs {@code ulysses attend} on a million tokens. That command checks its own result. */
record MillionTokenRun(int ranks) implements CheckStep.Action {
  /** Four ranks on one GPU need about 45 GiB. */
  private static final long MIN_GPU_BYTES = 56L << 30;

  @Override
  public StepResult run(CheckStep step, GpuMachine machine, Duration limit)
      throws IOException, InterruptedException {
    if (machine.gpuBytes() < MIN_GPU_BYTES && !machine.emulator()) {
      return StepResult.skipped(step.name(), "A million tokens need a GPU of 56 GiB or more.");
    }
    boolean ampere = step.kernels() == CheckStep.Families.ONLY_AMPERE;
    Jvm jvm =
        Jvm.asShipped().with(ExpectedKernels.PROPERTY, ampere ? ExpectedKernels.AMPERE : "auto");
    String words =
        "attend --device cuda --seq %s --heads 8 --dim 128 --dtype bf16 --causal --ranks %d --json"
            .formatted(machine.emulator() ? "160" : "1M", ranks);
    ProcessResult exit = machine.run(step.name(), jvm.ulysses(words), limit);
    Map<String, Object> figures = ChildJson.lastObjectIn(exit.out());
    String expected = ExpectedKernels.nameOf(machine.hopper() && !ampere);
    Object found = figures.getOrDefault("kernel", "no kernel");
    String problem = "";
    if (!expected.equals(found)) {
      problem = "It ran on %s, and not on %s.".formatted(found, expected);
    } else if (!ChildJson.get(figures, "check", "passed").equals(true)) {
      problem = "It did not check its result.";
    }
    return StepResult.ofCommand(step.name(), exit, problem, machine.emulator() ? null : figures);
  }
}
