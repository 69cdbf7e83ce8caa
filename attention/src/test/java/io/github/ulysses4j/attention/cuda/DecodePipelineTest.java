package io.github.ulysses4j.attention.cuda;

import static io.github.ulysses4j.attention.cuda.DecodeRun.count;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.StridePattern;
import io.github.ulysses4j.bindings.testing.Emulator;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import java.util.List;
import java.util.Locale;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Runs each decode kernel on a split that reuses a stage of its pipeline, and on a short second
 * split. A missing barrier then shows as a race.
 */
@NeedsGpu
class DecodePipelineTest {
  static Stream<String> families() {
    String chosen = System.getProperty("ulysses4j.test.families", "");
    if (!chosen.isEmpty()) {
      return Stream.of(chosen.split(","));
    }
    return Stream.of("bf16", "f16", "f32", "int8")
        .flatMap(type -> Stream.of(64, 128, 256, 576).map(dim -> "decode_" + type + "_" + dim));
  }

  @ParameterizedTest
  @MethodSource("families")
  void fitsTheSharedMemoryOfSm86(String name) {
    assertThat(LaunchShape.allIn("attention_" + name).get(name).sharedBytes())
        .isLessThanOrEqualTo(99 << 10);
  }

  @ParameterizedTest
  @MethodSource("families")
  void isRightWhetherWarpsShareRowsOrKeys(String name) {
    List<String> parts = List.of(name.split("_"));
    boolean int8 = parts.get(1).equals("int8");
    DType dtype = int8 ? DType.F32 : DType.valueOf(parts.get(1).toUpperCase(Locale.ROOT));
    int dim = Integer.parseInt(parts.get(2));
    LaunchShape shape = new DecodeFamily(int8 ? DType.U8 : dtype, dim).shape();
    long launches = count("launches:" + name);
    long merges = count("launches:merge_splits");
    long conflicts = count("bankConflicts:" + name);

    try (var gpu = CudaDevice.open(0)) {
      // The rows fill one warp, half a block, and a block and a bit. The wide kernels have another
      // pipeline for values that are in the keys.
      for (int rows : List.of(3, shape.queries() / 2 - 2, shape.queries() + 3)) {
        var spec = new AttentionCase(rows / 3).keys(16 * shape.keys() + 5).heads(3, 1).causal();
        var inputs = new CaseInputs(spec.dims(dim, dim - 16).dtype(dtype));
        new DecodeRun(inputs, int8, rows == 3, StridePattern.CONTIGUOUS, () -> 6 * shape.keys() - 1)
            .check(gpu);
      }
    }

    if (Emulator.isActive()) {
      assertThat(count("launches:" + name)).isEqualTo(launches + 3);
      assertThat(count("launches:merge_splits")).isEqualTo(merges + 3);
      assertThat(count("bankConflicts:" + name)).isEqualTo(conflicts);
    }
  }
}
