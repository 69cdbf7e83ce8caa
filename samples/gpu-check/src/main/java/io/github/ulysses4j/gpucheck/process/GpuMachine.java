package io.github.ulysses4j.gpucheck.process;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;

/**
 * The machine under test, as the steps and timings need to know it.
 *
 * @param environment the environment variables for child processes that use ulysses4j
 * @param hopper whether GPU 0 is sm_90, and so can run both the Hopper and the Ampere kernels
 * @param gpuBytes the memory of GPU 0
 */
public record GpuMachine(
    ChildProcesses children,
    Map<String, String> environment,
    boolean emulator,
    boolean hopper,
    long gpuBytes) {

  /** Runs a program with {@link #environment}. */
  public ProcessResult run(String name, List<String> command, Duration limit)
      throws IOException, InterruptedException {
    return children.run(name, command, environment, limit);
  }

  /** Finds one of NVIDIA's tools on PATH, or else in the CUDA toolkit. */
  public static Optional<Path> findTool(String name) {
    Map<String, String> variables = System.getenv();
    String toolkit = variables.getOrDefault("CUDA_HOME", "/usr/local/cuda") + "/bin";
    return Stream.of((variables.getOrDefault("PATH", "") + ":" + toolkit).split(File.pathSeparator))
        .map(folder -> Path.of(folder, name).toAbsolutePath())
        .filter(Files::isExecutable)
        .findFirst();
  }
}
