package io.github.ulysses4j.gpucheck.suite;

import io.github.ulysses4j.gpucheck.process.Exit;
import io.github.ulysses4j.gpucheck.process.Json;
import io.github.ulysses4j.gpucheck.process.Machine;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Optional;

/** A shell command of {@code --also}. It runs in the user's folder, and must exit with 0. */
public record UsersCommand(String name, String command) implements Step {
  @Override
  public boolean runsAlone() {
    return false;
  }

  @Override
  public boolean runsAttention() {
    return false;
  }

  @Override
  public Optional<Step> onAmpere() {
    return Optional.empty();
  }

  @Override
  public SuiteResult run(Machine machine, Duration limit) throws IOException, InterruptedException {
    String folder = Path.of("").toAbsolutePath().toString();
    List<String> shell = List.of("sh", "-c", "cd \"$1\" && eval \"$2\"", "sh", folder, command);
    Exit exit = machine.run(name, shell, limit);
    String lastLine = exit.out().strip().lines().reduce("", (_, last) -> last);
    var figures = Json.MAPPER.createObjectNode().put("command", command).put("lastLine", lastLine);
    return SuiteResult.ofCommand(name, exit, "", figures);
  }
}
