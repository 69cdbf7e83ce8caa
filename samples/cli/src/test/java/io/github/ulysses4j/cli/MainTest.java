package io.github.ulysses4j.cli;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.cli.attend.AlteredKernel;
import io.github.ulysses4j.cli.console.SystemInfo;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import java.nio.file.Path;
import java.util.function.LongConsumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class MainTest {
  private static final SystemInfo SYSTEM = new SystemInfo(Path.of("/"));

  @ParameterizedTest
  @CsvSource({
    "'', doctor",
    "--help, attend",
    "--version, ulysses4j",
    "attend --help, 'One of ulysses, ring'",
    "doctor -h, --json"
  })
  void explainsItself(String arguments, String text) {
    Cli run = Cli.run(arguments).succeeded();
    assertThat(run.out()).contains(text);
    assertThat(run.err()).isEmpty();
  }

  @Test
  void suggestsACommandForATypo() {
    Cli.run("atend").refused("'atend'", "Did you mean attend");
  }

  @Test
  void showsTheStackTraceOfAFailedRankOnlyWhenDebugging() {
    Cli quiet = Cli.run(false, SYSTEM, MainTest::brokenKernel, "attend --seq 8 --causal");
    assertThat(quiet.status()).isEqualTo(1);
    assertThat(quiet.messages()).singleElement().asString().contains("broken", "ULYSSES_DEBUG");
    assertThat(quiet.err()).doesNotContain("\tat ", "RankFailedException");
    assertThat(Cli.run(true, SYSTEM, MainTest::brokenKernel, "attend --seq 8").err())
        .contains("\tat ");
  }

  private static LocalAttention brokenKernel(Device device, LongConsumer progress) {
    return new AlteredKernel(device) {
      @Override
      public void alter(String name, Tensor tensor) {
        throw new IllegalStateException("broken");
      }
    };
  }
}
