package io.github.ulysses4j.attention.cuda;

import static io.github.ulysses4j.attention.testing.StridePattern.CONTIGUOUS;
import static io.github.ulysses4j.attention.testing.StridePattern.INSET;
import static io.github.ulysses4j.memory.DType.BF16;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.ConfiguredCudaKernel;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.LocalAttentionRunner;
import io.github.ulysses4j.attention.testing.StridePattern;
import io.github.ulysses4j.bindings.testing.Emulator;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.DType;
import java.util.Locale;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

/** Hopper's forward kernel for head dims above 256, and which calls run on it. */
@Tag("hopper")
@NeedsGpu(hopper = true)
class HopperWideTest extends WideKernelsContract {
  @Override
  void check(CaseInputs inputs, StridePattern strides) {
    checkForward(inputs, strides, false);
    assertThat(kernel.name()).isEqualTo("cuda-sm90");
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void matchesTheReferenceOnRandomCases(long seed) {
    AttentionCase spec = randomCase(seed);
    spec.dtype(spec.dtype == DType.F32 ? BF16 : spec.dtype);
    spec.dims(Math.ceilDiv(spec.dim, 8) * 8, Math.min(512, Math.ceilDiv(spec.valueDim, 8) * 8));
    checkForward(new CaseInputs(spec), INSET, seed % 3 == 0 && spec.valueDim <= spec.dim);
  }

  static Stream<String> families() {
    return Stream.of(System.getProperty("ulysses4j.test.families", "hopper_wide_bf16").split(","));
  }

  /** A missing barrier then shows as a race. */
  @ParameterizedTest
  @MethodSource("families")
  void isRightWhenEveryBufferIsReused(String family) {
    DType dtype = DType.valueOf(family.split("_", -1)[2].toUpperCase(Locale.ROOT));
    var spec = new AttentionCase(60).keys(200).heads(1, 1).dims(576, 512).causal().dtype(dtype);

    checkForward(new CaseInputs(spec), CONTIGUOUS, false);
    checkForward(new CaseInputs(spec), CONTIGUOUS, true);

    assertThat(kernel.name()).isEqualTo("cuda-sm90");
    if (Emulator.isActive()) {
      assertThat(Emulator.counter("launches:forward_" + family)).isPositive();
      assertThat(Emulator.counter("bankConflicts:forward_" + family)).isZero();
    }
  }

  @ParameterizedTest
  @CsvSource({"576, 512, cuda-sm90+sm80", "8, 520, cuda-sm80", "260, 8, cuda-sm80"})
  void leavesOtherPassesToTheAmpereKernels(int dim, int valueDim, String name) {
    var inputs = new CaseInputs(new AttentionCase(9).heads(1, 1).dims(dim, valueDim).dtype(BF16));

    new ExpectedResults(inputs).check(new LocalAttentionRunner(kernel, arena).whole(inputs), name);

    assertThat(kernel.name()).isEqualTo(name);
  }

  @Test
  void refusesABackwardPassIfTheSettingsInsistOnHopper() {
    var inputs = new CaseInputs(new AttentionCase(9).heads(1, 1).dims(320, 64).dtype(BF16));
    var runner = new LocalAttentionRunner(ConfiguredCudaKernel.hopper(gpu), arena);

    assertThatIllegalArgumentException()
        .isThrownBy(() -> runner.whole(inputs))
        .withMessageContaining("the backward pass at head dims above 256. Set it to auto");
  }
}
