package io.github.ulysses4j.attention.cuda;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.ConfiguredCudaKernel;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.LocalAttentionRunner;
import io.github.ulysses4j.attention.testing.TestSettings;
import io.github.ulysses4j.bindings.testing.Emulator;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.TensorArena;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Runs each Hopper family and tiling on cases that make its pipeline reuse every shared-memory
 * buffer and take every branch. A missing wait then shows as a race.
 */
@Tag("hopper")
@NeedsGpu(hopper = true)
class HopperPipelineTest {
  static Stream<String> families() {
    String chosen = System.getProperty("ulysses4j.test.families", "");
    if (!chosen.isEmpty()) {
      return Stream.of(chosen.split(","));
    }
    return Stream.of("f16_%d", "bf16_%d", "bf16_%d_t1", "bf16_%d_t2")
        .flatMap(kind -> Stream.of(64, 128, 256).map(dim -> "hopper_" + kind.formatted(dim)))
        .filter(family -> TestSettings.LONG || !family.contains("_t") || family.contains("_128"));
  }

  @ParameterizedTest
  @MethodSource("families")
  void isRightWhenEveryPipelineBufferIsReused(String family) {
    List<String> parts = List.of(family.split("_"));
    var dtype = DType.valueOf(parts.get(1).toUpperCase(Locale.ROOT));
    int dim = Integer.parseInt(parts.get(2));
    String tiling = parts.size() > 3 ? parts.get(3).substring(1) : "0";
    List<AttentionCase> cases =
        List.of(
            new AttentionCase(33).keys(800).heads(1, 1), // many tiles of keys
            new AttentionCase(330).keys(40).heads(2, 1).causal(), // tiles of queries with no keys
            new AttentionCase(200).keys(400).heads(1, 1).window(3, 0),
            new AttentionCase(250).heads(1, 1).documents(new long[] {0, 21, 230, 250}));
    try (var device = CudaDevice.open(0);
        var arena = TensorArena.on(device)) {
      // A single thread block takes all the work items in turn, on a real GPU too.
      var runner =
          new LocalAttentionRunner(
              ConfiguredCudaKernel.with(device, Map.of("tiling", tiling, "blocks", "1")), arena);
      for (AttentionCase spec : cases) {
        var inputs = new CaseInputs(spec.dtype(dtype).dims(dim, dim - 8));
        HopperLaunchCounts launches = HopperLaunchCounts.from(family);
        new ExpectedResults(inputs).check(runner.whole(inputs), family);
        launches.assertThatAllPassesRan(spec);
      }
    }
    if (Emulator.isActive()) {
      assertThat(Emulator.counter("bankConflicts:forward_" + family)).isZero();
      assertThat(Emulator.counter("bankConflicts:backward_" + family)).isZero();
    }
  }
}
