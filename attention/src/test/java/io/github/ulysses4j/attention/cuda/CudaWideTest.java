package io.github.ulysses4j.attention.cuda;

import static io.github.ulysses4j.attention.testing.StridePattern.INSET;
import static io.github.ulysses4j.attention.testing.StridePattern.PADDED;
import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.LocalAttentionRunner;
import io.github.ulysses4j.attention.testing.StridePattern;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.DType;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

/** Both passes at head dims above 256. */
@NeedsGpu
class CudaWideTest extends WideKernelsContract {
  private final LocalAttentionRunner runner = new LocalAttentionRunner(kernel, arena);

  @Override
  void check(CaseInputs inputs, StridePattern strides) {
    new ExpectedResults(inputs).check(runner.whole(inputs, strides, inputs.spec.dtype), "whole");
  }

  @ParameterizedTest
  @CsvSource({"BF16, 575, 9", "F16, 1, 576", "F32, 257, 65"})
  void writesF32ResultsForUnalignedRows(DType dtype, int dim, int valueDim) {
    var spec = new AttentionCase(37).keys(66).heads(1, 1).dims(dim, valueDim).dtype(dtype);
    var inputs = new CaseInputs(spec.softcap(4).dropout(0.2f));
    new ExpectedResults(inputs).check(runner.whole(inputs, PADDED, F32), "padded");
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void matchesTheReferenceOnRandomCases(long seed) {
    check(new CaseInputs(randomCase(seed)), INSET);
  }

  @Test
  void addsUpTheGradientsOfPieces() {
    var spec = new AttentionCase(30).heads(2, 1).dims(24, 260).causal().dtype(DType.BF16);
    var inputs = new CaseInputs(spec);
    new ExpectedResults(inputs).check(runner.inPieces(inputs, PADDED), "in pieces");
  }
}
