package io.github.ulysses4j.gpucheck.suite;

import com.fasterxml.jackson.databind.JsonNode;
import io.github.ulysses4j.gpucheck.process.Exit;
import io.github.ulysses4j.gpucheck.process.Json;
import io.github.ulysses4j.gpucheck.process.Jvm;
import io.github.ulysses4j.gpucheck.process.Machine;
import io.github.ulysses4j.gpucheck.workload.KernelChoice;
import java.io.IOException;
import java.time.Duration;
import java.util.Optional;

/** The main job: {@code ulysses attend} on a million tokens, which checks its own result. */
record MillionTokens(int ranks, boolean ampere) implements Step {
  /** Four ranks on one GPU need about 45 GiB. */
  private static final long LEAST_GPU_BYTES = 56L << 30;

  @Override
  public String name() {
    return "heavy.million-on-" + ranks + (ampere ? ON_AMPERE : "");
  }

  @Override
  public boolean runsAlone() {
    return true;
  }

  @Override
  public boolean runsAttention() {
    return true;
  }

  @Override
  public Optional<Step> onAmpere() {
    return Optional.of(new MillionTokens(ranks, true));
  }

  @Override
  public SuiteResult run(Machine machine, Duration limit) throws IOException, InterruptedException {
    if (machine.gpuBytes() < LEAST_GPU_BYTES && !machine.emulator()) {
      return SuiteResult.skipped(name(), "A million tokens need a GPU of 56 GiB or more.");
    }
    Jvm jvm = Jvm.asShipped().with(KernelChoice.PROPERTY, ampere ? KernelChoice.AMPERE : "auto");
    String words =
        "attend --device cuda --seq %s --heads 8 --dim 128 --dtype bf16 --causal --ranks %d --json"
            .formatted(machine.emulator() ? "160" : "1M", ranks);
    Exit exit = machine.run(name(), jvm.ulysses(words), limit);
    JsonNode figures = Json.lastObjectIn(exit.out()).orElse(Json.MAPPER.missingNode());
    String expected = KernelChoice.nameOf(machine.hopper() && !ampere);
    String found = figures.path("kernel").asText("no kernel");
    String problem = "";
    if (!found.equals(expected)) {
      problem = "It ran on %s, and not on %s.".formatted(found, expected);
    } else if (!figures.at("/check/passed").asBoolean()) {
      problem = "It did not check its result.";
    }
    return SuiteResult.ofCommand(name(), exit, problem, machine.emulator() ? null : figures);
  }
}
