package io.github.ulysses4j.kernels;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.abort;
import static org.junit.jupiter.api.DynamicTest.dynamicTest;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.io.TempDir;

/** Runs each C++ case of {@code emulator/tests} in a process of its own. */
class EmulatorTest {
  private static final Path BINARY = Path.of("target/emulator-tests/run");
  private static final int TIMEOUT_SECONDS = 130;

  @TempDir Path scratch;

  @TestFactory
  Stream<DynamicTest> standInsPassTheirCases() throws Exception {
    if (!Files.exists(BINARY) && !Boolean.getBoolean("ulysses4j.test.requireGpu")) {
      // Surefire reports a skipped test, but not a skipped factory.
      String reason = "The emulator was not built. It needs nvcc, on PATH or in CUDA_HOME.";
      return Stream.of(dynamicTest("every case", () -> abort(reason)));
    }
    return run("--list").lines().map(name -> dynamicTest(name, () -> run(name)));
  }

  private String run(String argument) throws IOException, InterruptedException {
    Path log = scratch.resolve(argument + ".log");
    Process process =
        new ProcessBuilder(BINARY.toString(), argument)
            .redirectErrorStream(true)
            .redirectOutput(log.toFile())
            .start();
    try {
      boolean ended = process.waitFor(TIMEOUT_SECONDS, SECONDS);
      String output = new String(Files.readAllBytes(log), StandardCharsets.UTF_8);
      assertThat(ended).as("%s ended in time, having printed:%n%s", argument, output).isTrue();
      assertThat(process.exitValue())
          .as("status of %s, which printed:%n%s", argument, output)
          .isZero();
      return output;
    } finally {
      process.descendants().forEach(ProcessHandle::destroyForcibly);
      process.destroyForcibly();
    }
  }
}
