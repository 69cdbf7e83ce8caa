package io.github.ulysses4j.attention.cuda;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseResults;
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
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Runs each family of Ampere kernels at lengths that make its pipeline reuse every shared-memory
 * buffer. A missing barrier then shows as a race.
 */
@NeedsGpu
class CudaPipelineTest {
  private static final List<String> PASSES = List.of("forward_", "backward_", "backward_queries_");

  static Stream<String> families() {
    String chosen = System.getProperty("ulysses4j.test.families", "");
    if (!chosen.isEmpty()) {
      return Stream.of(chosen.split(","));
    }
    return Stream.concat(
        Stream.of("plain_bf16_", "plain_f16_", "general_bf16_", "general_f16_", "general_f32_")
            .flatMap(kind -> Stream.of(64, 128, 256).map(dim -> kind + dim)),
        Stream.of("general_bf16_576", "general_f16_576", "general_f32_576")
            .limit(TestSettings.LONG ? 3 : 1));
  }

  @ParameterizedTest
  @MethodSource("families")
  void isRightWhenEveryPipelineBufferIsReused(String family) {
    List<String> parts = List.of(family.split("_"));
    int dim = Integer.parseInt(parts.get(2));
    boolean wide = dim > 256; // each tile of those kernels reuses the buffers many times
    var spec = wide ? new AttentionCase(70) : new AttentionCase(133).keys(200);
    spec.heads(2, 1).dims(dim, dim - 8).causal();
    spec.dtype(DType.valueOf(parts.get(1).toUpperCase(Locale.ROOT)));
    if (family.startsWith("general")) {
      spec.softcap(5).alibi().dropout(0.1f).blocks(48, true);
    }
    var inputs = new CaseInputs(spec);
    var expected = new ExpectedResults(inputs);
    try (var device = CudaDevice.open(0);
        var arena = TensorArena.on(device)) {
      LocalAttention kernel = ConfiguredCudaKernel.ampere(device);
      kernel.prepare(spec.shape(), TokenLayout.contiguous(spec.queries, 1), inputs.options(arena));
      var runner = new LocalAttentionRunner(kernel, arena);
      List<Long> before = counts("launches:", family);
      CaseResults unasked = runner.whole(inputs);
      expected.check(unasked, "in the default mode");
      spec.deterministic();
      CaseResults first = runner.whole(inputs);
      expected.check(first, "deterministic");
      boolean f32 = spec.dtype == DType.F32;
      if (f32 || wide) {
        first.assertSameBitsAs(unasked, "always deterministic; " + spec);
      }
      if (Emulator.isActive()) {
        assertThat(counts("launches:", family))
            .containsExactly(
                before.get(0) + 2, before.get(1) + 2, before.get(2) + (f32 || wide ? 2 : 1));
        if (family.startsWith("plain") || f32) {
          assertThat(counts("bankConflicts:", family)).containsOnly(0L);
        }
      } else {
        runner.whole(inputs).assertSameBitsAs(first, spec); // only hardware varies from run to run
      }
    }
  }

  private static List<Long> counts(String counter, String family) {
    return PASSES.stream()
        .map(pass -> Emulator.isActive() ? Emulator.counter(counter + pass + family) : 0)
        .toList();
  }
}
