package io.github.ulysses4j.gpucheck.step;

import io.github.ulysses4j.gpucheck.process.GpuMachine;
import io.github.ulysses4j.gpucheck.process.ProcessResult;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.TreeMap;

/** Runs a shell command given with {@code --also} in the user's folder. It must exit with 0. */
public record ShellCommand(String command) implements CheckStep.Action {
  @Override
  public StepResult run(CheckStep step, GpuMachine machine, Duration limit)
      throws IOException, InterruptedException {
    String folder = Path.of("").toAbsolutePath().toString();
    List<String> shell = List.of("sh", "-c", "cd \"$1\" && eval \"$2\"", "sh", folder, command);
    ProcessResult exit = machine.run(step.name(), shell, limit);
    var figures = new TreeMap<String, Object>();
    figures.put("command", command);
    figures.put("lastLine", ProcessResult.lastLine(exit.out()));
    return StepResult.ofCommand(step.name(), exit, "", figures);
  }
}
