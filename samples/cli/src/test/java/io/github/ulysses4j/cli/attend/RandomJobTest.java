package io.github.ulysses4j.cli.attend;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.cli.Cli;
import io.github.ulysses4j.cli.Tensors;
import io.github.ulysses4j.cli.console.SystemInfo;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

class RandomJobTest {
  private static final String SMALL = "attend --seq 64 --heads 4 --dim 8 ";

  @TempDir Path folder;

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
                                   | none
          --causal                 | causal
          --no-causal              | none
          --window -1,3            | window -1,3
          --causal --window 1K,-1  | causal, window 1024,-1
          """)
  void aGivenShapeHasExactlyTheMaskOfTheFlags(String flags, String mask) {
    String command = SMALL + (flags == null ? "" : flags);
    assertThat(Cli.run(command, "--json").succeeded().json()).containsEntry("/mask", mask);
    assertThat(Cli.run(command).out()).contains(Text.row("Mask", mask));
  }

  @ParameterizedTest
  @CsvSource({
    "attend, true",
    "attend --ranks 2 --json --softcap 5, true",
    "attend --no-causal, false",
    "attend --dtype f32, false",
    "'attend --window 9,9', false"
  })
  void theDefaultJobIsCausalUntilAShapeOrMaskIsGiven(String command, boolean causal) {
    var seen = new ConcurrentHashMap<String, Boolean>();
    Cli.run(
        false,
        new SystemInfo(Path.of("/")),
        (device, _) ->
            new AlteredKernel(device) {
              @Override
              public void prepare(
                  AttentionShape shape, TokenLayout layout, AttentionOptions options) {
                seen.put(layout.length() + " of " + shape, options.isCausal());
                throw new IllegalStateException("Seen enough");
              }
            },
        command);
    assertThat(seen)
        .isEqualTo(Map.of("16384 of " + AttentionShape.of(DType.F32, 1, 8, 64), causal));
  }

  @Test
  void reportsFiguresThatFollowFromTheShape() {
    Cli run = Cli.run(SMALL + "--batch 2 --causal --dtype bf16 --repeat 2 --json").succeeded();
    double sent = 2 * 16 * (4 + 4) * (8 + 8) * 3 / 4.0 * DType.BF16.byteSize();
    double gigaflops = 4 * 8 * (2 * 4 * 64 * 65 / 2.0) / 1e9;
    double forward = run.number("/forwardSeconds");
    double backward = run.number("/backwardSeconds");
    assertThat(run.json())
        .containsEntry("/device", "cpu")
        .containsEntry("/strategy", "ulysses")
        .containsEntry("/ranks", 4.0)
        .containsEntry("/repeat", 2.0)
        .containsEntry("/forwardBytesSent", sent)
        .containsEntry("/backwardBytesSent", sent)
        .containsEntry("/check/passed", "true")
        .containsKey("/kernel");
    assertThat(run.number("/forwardGflops") * forward).isCloseTo(gigaflops, within(1e-12));
    assertThat(run.number("/backwardGflops") * backward).isCloseTo(2.5 * gigaflops, within(1e-12));
    assertThat(run.number("/tokensPerSecond") * (forward + backward)).isCloseTo(128, within(1e-6));
    assertThat(run.number("/communicationShare")).isBetween(0.0, 1.0);
  }

  @ParameterizedTest
  @CsvSource({
    "ulysses --head-groups 2, 1",
    "ring, 4",
    "usp --ring-size 2, 2",
    "usp --kv-heads 1, 4",
    "allgather --head-groups 3, 1"
  })
  void reportsTheRingSizeThatRan(String strategy, double ringSize) {
    assertThat(Cli.run(SMALL + "--json --strategy " + strategy).succeeded().json())
        .containsEntry("/ringSize", ringSize)
        .containsEntry("/check/passed", "true");
  }

  @Test
  void colaiTakesTheCpuAndNamesWhatItComputesWith() {
    assertThat(Cli.run(SMALL + "--json --device auto --strategy colai").succeeded().json())
        .containsEntry("/device", "cpu")
        .containsEntry("/kernel", "cpu-matmul");
  }

  @Test
  void tracesEveryRankInOneFileAndReportsTheImbalance() throws IOException {
    Path trace = folder.resolve("trace.json");
    Cli run = Cli.run(SMALL + "--strategy ring --ranks 3 --json", "--trace", trace).succeeded();
    assertThat(run.number("/imbalance")).isBetween(1.0, 3.0);
    assertThat(Cli.computingRanks(trace)).containsExactlyInAnyOrder(0, 1, 2);
    assertThat(Cli.run(SMALL).out()).contains("Imbalance");
  }

  @ParameterizedTest
  @EnumSource(Strategy.class)
  void fitsInExactlyTheMemoryThatItAsksFor(Strategy strategy) {
    String job = SMALL + "--dtype bf16 --kv-heads 2 --ranks 3 --repeat 2 --strategy " + strategy;
    Matcher need = Pattern.compile("(\\d+) bytes").matcher(Cli.run(job, "--memory-limit=1").err());
    assertThat(need.find()).isTrue();
    long bytes = Long.parseLong(need.group(1));
    Cli.run(job, "--memory-limit", bytes - 1).refused("--memory-limit");
    assertThat(Cli.run(job, "--json", "--memory-limit", bytes).succeeded().number("/peakBytes"))
        .isBetween(bytes / 2.0, (double) bytes);
  }

  @Test
  void resultsDependOnTheSeedButNotOnTheSharding() throws IOException {
    Map<String, Tensor> one = results("--ranks 1");
    Map<String, Tensor> ring = results("--ranks 3 --strategy ring");
    assertThat(one).containsOnlyKeys("out", "lse", "dq", "dk", "dv");
    one.forEach(
        (name, t) -> assertThat(Tensors.largestDifference(ring.get(name), t)).isLessThan(1e-4));
    Tensor other = results("--seed 1").get("out");
    assertThat(Tensors.largestDifference(other, one.get("out"))).isGreaterThan(0.1);
  }

  @ParameterizedTest
  @EnumSource(names = {"F32", "BF16", "F16"})
  void randomTensorsHaveUnitVariance(DType dtype) {
    Tensor tensor = Tensors.zeros(dtype, 2, 300, 3, 64);
    new RandomInputs(7, dtype).read(InputRole.Q, 1L << 40, tensor);
    float[] values = tensor.toFloatArray();
    assertThat(
            IntStream.range(0, values.length).mapToDouble(i -> values[i]).average().orElseThrow())
        .isCloseTo(0, within(0.02));
    assertThat(IntStream.range(0, values.length).mapToDouble(i -> values[i] * values[i]).sum())
        .isCloseTo(values.length, within(0.02 * values.length));
  }

  @Test
  void printsTheSameNumbersInAnyLocale() {
    Locale before = Locale.getDefault();
    Locale.setDefault(Locale.GERMANY);
    try {
      assertThat(Cli.run("attend --seq 1K --heads 4 --dim 4 --window 3,0").succeeded().out())
          .contains("1,024 tokens", "48.0 KiB sent", "GFLOP/s", "tokens/s", "Peak memory")
          .containsPattern("\\d\\.\\d% of the time");
    } finally {
      Locale.setDefault(before);
    }
  }

  private Map<String, Tensor> results(String options) throws IOException {
    Path output = folder.resolve("out.safetensors");
    Cli.run(SMALL + "--batch 2 --dropout 0.25 " + options, "-o", output).succeeded();
    return Tensors.read(output);
  }
}
