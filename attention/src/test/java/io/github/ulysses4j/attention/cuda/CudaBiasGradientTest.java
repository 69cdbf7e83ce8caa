package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseMasks;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.LocalAttentionRunner;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.TensorArena;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The kernel for the gradient of a bias. Each head dim takes two parts, which share a buffer. */
@NeedsGpu
class CudaBiasGradientTest {
  @ParameterizedTest
  @CsvSource({"BF16, ''", "F16, q", "F32, hk"})
  void sumsAlongTheAxesThatTheBiasBroadcasts(DType dtype, String axes) {
    var spec = new AttentionCase(70).batch(2).heads(2, 1).dims(72, 72).dtype(dtype).causal();
    var inputs = new CaseInputs(spec.with(new CaseMasks().trainableBias(DType.F32, axes).dlse()));
    try (var device = CudaDevice.open(0);
        var arena = TensorArena.on(device)) {
      var runner = new LocalAttentionRunner(LocalAttention.on(device), arena);
      new ExpectedResults(inputs).check(runner.whole(inputs), axes);
    }
  }
}
