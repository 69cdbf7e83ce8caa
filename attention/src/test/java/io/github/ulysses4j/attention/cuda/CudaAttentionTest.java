package io.github.ulysses4j.attention.cuda;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.LocalAttentionContract;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.LocalAttentionRunner;
import io.github.ulysses4j.attention.testing.StridePattern;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.TensorArena;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

@NeedsGpu
class CudaAttentionTest extends LocalAttentionContract {
  @Override
  protected Device openDevice() {
    return CudaDevice.open(0);
  }

  @Override
  protected LocalAttention attentionOn(Device device) {
    return LocalAttention.on(device);
  }

  /** The f32 kernels have strips of up to 128 tokens. */
  @Override
  protected int longestTileEdge() {
    return 256;
  }

  /** The exponent's rounding error must not scale the output of a row that sees only one key. */
  @ParameterizedTest
  @EnumSource(names = {"BF16", "F16"})
  void copiesTheValueOfAnOnlyKeyExactly(DType dtype) {
    var inputs =
        new CaseInputs(new AttentionCase(40).keys(1).heads(1, 1).amplitude(6).dtype(dtype));
    try (var device = openDevice();
        var arena = TensorArena.on(device)) {
      var runner = new LocalAttentionRunner(attentionOn(device), arena);
      double[] out = runner.whole(inputs, StridePattern.CONTIGUOUS, DType.F32).out;
      for (int i = 0; i < out.length; i++) {
        assertThat(out[i]).isEqualTo(inputs.v[i % inputs.v.length]);
      }
    }
  }
}
