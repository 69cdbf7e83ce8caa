package io.github.ulysses4j.gpucheck.suite;

import io.github.ulysses4j.gpucheck.process.Exit;
import io.github.ulysses4j.gpucheck.process.Machine;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.TreeMap;

/** Runs a shell command given with {@code --also} in the user's folder. It must exit with 0. */
public record UsersCommand(String command) implements Step.Action {
  @Override
  public SuiteResult run(Step step, Machine machine, Duration limit)
      throws IOException, InterruptedException {
    String folder = Path.of("").toAbsolutePath().toString();
    List<String> shell = List.of("sh", "-c", "cd \"$1\" && eval \"$2\"", "sh", folder, command);
    Exit exit = machine.run(step.name(), shell, limit);
    var figures = new TreeMap<String, Object>();
    figures.put("command", command);
    figures.put("lastLine", Exit.lastLine(exit.out()));
    return SuiteResult.ofCommand(step.name(), exit, "", figures);
  }
}
