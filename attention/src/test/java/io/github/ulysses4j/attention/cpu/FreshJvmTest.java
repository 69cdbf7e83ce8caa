package io.github.ulysses4j.attention.cpu;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.testing.TestSettings;
import io.github.ulysses4j.memory.cpu.Panels;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class FreshJvmTest {
  private static final String VECTOR_API = "--add-modules=jdk.incubator.vector";
  private static final String ADVICE = "--add-modules jdk.incubator.vector";

  @TempDir Path folder;

  @Test
  void coldAndWarmCodeGiveTheSameBits() throws Exception {
    assertThat(fork(VECTOR_API))
        .contains("cold on vectors: false", "warm on vectors: true", "right on cpu-vector")
        .doesNotContain(ADVICE);
  }

  @Test
  void withoutTheVectorApiResultsAreRightAndOneWarningNamesTheFlag() throws Exception {
    // The run is too short to gain from the optimizing compiler.
    assertThat(fork("-XX:TieredStopAtLevel=1"))
        .contains("right on cpu-scalar")
        .containsOnlyOnce(ADVICE);
  }

  @ParameterizedTest
  @ValueSource(ints = {16, 32})
  void narrowerVectorsGiveRightResults(int bytes) throws Exception {
    int bits = Math.min(bytes * Byte.SIZE, Panels.LANES * Float.SIZE);
    // With -Xbatch the warm-up waits for the compiler, instead of competing with it for a core.
    assertThat(fork(VECTOR_API, "-Xbatch", "-XX:MaxVectorSize=" + bytes))
        .contains("warm on vectors: true", "right on cpu-vector-" + bits);
  }

  private String fork(String... flags) throws IOException, InterruptedException {
    var command = new ArrayList<String>();
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(List.of(flags));
    command.add("-Dulysses4j.test.seed=" + TestSettings.SEED);
    command.addAll(
        List.of("-cp", System.getProperty("java.class.path"), ColdAndWarmRun.class.getName()));
    Path log = folder.resolve("output");
    Process process =
        new ProcessBuilder(command).redirectErrorStream(true).redirectOutput(log.toFile()).start();
    try {
      assertThat(process.waitFor(5, TimeUnit.MINUTES)).as("the JVM ended").isTrue();
    } finally {
      process.destroyForcibly();
    }
    String output = Files.readString(log);
    assertThat(process.exitValue()).as("exit status after:%n%s", output).isZero();
    return output;
  }
}
