package io.github.ulysses4j.cli;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.nccl.Nccl;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.cli.attend.AlteredKernel;
import io.github.ulysses4j.cli.console.Converters;
import io.github.ulysses4j.cli.console.Json;
import io.github.ulysses4j.cli.console.SystemInfo;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import java.nio.file.Path;
import java.util.List;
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

  @Test
  void doctorDescribesTheMachine() {
    assertThat(Cli.run("doctor").succeeded().out())
        .contains(Runtime.version().toString(), "Processor", "Threads", "Kernel", "available")
        .contains("passed");
    assertThat(Cli.run("doctor --json").succeeded().json())
        .containsEntry("/selfCheck/passed", "true")
        .containsKeys("/jdk", "/processor", "/threads", "/vectorBits", "/availableBytes");
  }

  @Test
  @NeedsGpu(nccl = true, cublas = true)
  void doctorListsTheGpusAndTheirLibraries() {
    assertThat(Cli.run("doctor").succeeded().out())
        .contains(Cuda.device(0).name(), Cuda.library().version(), "NCCL", "cuBLAS", "run on GPU 0")
        .doesNotContain("Missing");
    assertThat(Cli.run("doctor --json").succeeded().json())
        .containsEntry("/gpus/0/name", Cuda.device(0).name())
        .containsEntry("/libraries/2/version", Nccl.library().version())
        .containsEntry("/cudaKernels", "true");
  }

  @Test
  void doctorStillReportsWhenItsSelfCheckFails() {
    Cli run =
        Cli.run(false, SYSTEM, (on, _) -> AlteredKernel.scaling(on, "dq", 2), "doctor --json");
    assertThat(run.status()).isEqualTo(1);
    assertThat(run.json()).containsEntry("/selfCheck/passed", "false").containsKey("/jdk");
  }

  @ParameterizedTest
  @CsvSource({"64, 64", "2k, 2048", "3MiB, 3145728", "1.5G, 1610612736", "1tb, 1099511627776"})
  void sizesCountInPowersOf1024(String text, long value) {
    assertThat(new Converters.Bytes().convert(text)).isEqualTo(value);
    assertThat(new Converters.Count().convert(text)).isEqualTo(value);
  }

  @Test
  void jsonHoldsNoNumberThatItCannotSpell() {
    assertThat(new Json().with("a", Double.NaN).with("b", List.of(1 / 0.0, 2)))
        .hasToString("{\"a\":null,\"b\":[null,2]}");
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
