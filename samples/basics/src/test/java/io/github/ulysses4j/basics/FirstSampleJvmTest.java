package io.github.ulysses4j.basics;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.Tensor;
import java.io.File;
import java.net.URISyntaxException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Starts the first sample in its own JVM, in each way that a user might. The class path with the
 * Vector API is left to {@link SamplesTest}, since all other tests run that way.
 */
class FirstSampleJvmTest {
  private static final String VECTOR_FLAG = "--add-modules jdk.incubator.vector";

  /** One class from each jar that a user needs at run time. */
  private static final List<String> RUNTIME =
      List.of(
          Sample01Ulysses.class.getName(),
          SequenceParallelAttention.class.getName(),
          Communicator.class.getName(),
          Tensor.class.getName(),
          Cuda.class.getName(),
          "com.fasterxml.jackson.core.JsonFactory");

  @ParameterizedTest(name = "module path: {0}, Vector API: {1}")
  @CsvSource({"false, false", "true, false", "true, true"})
  void printsTheSameAndWarnsOnlyWithoutVectors(
      boolean modules, boolean vectors, @TempDir Path folder) throws Exception {
    var command = new ArrayList<String>();
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(List.of("-Duser.language=en", "-Duser.country=US"));
    // The scalar run is too short to repay the optimizing compiler, which the Vector API needs.
    command.add(vectors ? "--add-modules=jdk.incubator.vector" : "-XX:TieredStopAtLevel=1");
    String main = Sample01Ulysses.class.getName();
    command.addAll(
        modules
            ? List.of("-p", runtimePath(), "-m", "io.github.ulysses4j.basics/" + main)
            : List.of("-cp", runtimePath(), main));

    Path out = folder.resolve("out");
    Path err = folder.resolve("err");
    Process java =
        new ProcessBuilder(command)
            .redirectOutput(out.toFile())
            .redirectError(err.toFile())
            .start();
    try {
      assertThat(java.waitFor(2, TimeUnit.MINUTES)).as("ended in time").isTrue();
    } finally {
      java.destroyForcibly();
    }

    String log = Files.readString(err);
    assertThat(java.exitValue()).as(log).isZero();
    assertThat(Files.readAllLines(out)).isEqualTo(SamplesTest.FIRST_OUTPUT);
    assertThat(log.lines().filter(line -> line.contains(VECTOR_FLAG)))
        .as(log)
        .hasSize(vectors ? 0 : 1);
  }

  private static String runtimePath() throws ClassNotFoundException, URISyntaxException {
    var entries = new ArrayList<String>();
    for (String name : RUNTIME) {
      var source = Class.forName(name).getProtectionDomain().getCodeSource();
      entries.add(Path.of(source.getLocation().toURI()).toString());
    }
    return String.join(File.pathSeparator, entries);
  }
}
