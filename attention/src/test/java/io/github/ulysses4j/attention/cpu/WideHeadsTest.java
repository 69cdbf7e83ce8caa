package io.github.ulysses4j.attention.cpu;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseMasks;
import io.github.ulysses4j.attention.testing.CaseMasks.KeyMaskKind;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.LocalAttentionRunner;
import io.github.ulysses4j.attention.testing.StridePattern;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.TensorArena;
import java.util.Arrays;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Head dims above 256, which the kernel cuts into slices of 192. */
class WideHeadsTest {
  @BeforeAll
  static void useVectorKernels() {
    WarmKernels.require();
  }

  @ParameterizedTest
  @CsvSource({
    "257, 3, F32",
    "5, 257, BF16",
    "383, 385, F16",
    "384, 256, F32",
    "576, 512, BF16",
    "575, 576, F32"
  })
  void matchesTheReferenceWholeAndInMergedPieces(int dim, int valueDim, DType dtype) {
    var spec = new AttentionCase(70).keys(150).heads(2, 1).dims(dim, valueDim).dtype(dtype);
    var inputs = new CaseInputs(spec.causal().with(new CaseMasks().keyMask(KeyMaskKind.HOLES)));
    var expected = new ExpectedResults(inputs);
    try (var arena = TensorArena.on(Device.cpu())) {
      var runner = new LocalAttentionRunner(LocalAttention.on(Device.cpu()), arena);
      expected.check(runner.whole(inputs), "whole");
      expected.check(runner.inPieces(inputs, StridePattern.PADDED), "in pieces");
    }
  }

  /** That needs delta to be summed slice by slice, as dP is. */
  @Test
  void aSingleKeyGivesExactlyNoGradientToTheQueries() {
    var inputs = new CaseInputs(new AttentionCase(20).keys(1).heads(1, 1).dims(8, 576));
    try (var arena = TensorArena.on(Device.cpu())) {
      var runner = new LocalAttentionRunner(LocalAttention.on(Device.cpu()), arena);
      assertThat(Arrays.stream(runner.whole(inputs).dq)).allMatch(gradient -> gradient == 0);
    }
  }
}
