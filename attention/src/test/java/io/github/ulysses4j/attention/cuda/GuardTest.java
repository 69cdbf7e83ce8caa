package io.github.ulysses4j.attention.cuda;

import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@NeedsGpu
class GuardTest {
  @ParameterizedTest
  @ValueSource(strings = {"out", "dq", "dk"})
  void refusesAKernelThatGetsOneResultWrong(String wrong) {
    try (var device = CudaDevice.open(0)) {
      var family = new Family(DType.BF16, false, 64);
      assertThatIllegalStateException()
          .isThrownBy(
              () -> Guard.check(device, family, gpu -> new Faulty(LocalAttention.on(gpu), wrong)))
          .withMessageContainingAll("plain_bf16_64", " of " + wrong, "Use the CPU");
    }
  }

  /** Never writes the output, or drops one key's dk, or drops dq only in the deterministic mode. */
  private record Faulty(LocalAttention kernel, String wrong) implements LocalAttention {
    @Override
    public void forward(AttentionCall call, AttentionOutput into) {
      if (!wrong.equals("out")) {
        kernel.forward(call, into);
      }
    }

    @Override
    public void backward(
        AttentionCall call, Tensor dout, Tensor lse, Tensor delta, Gradients into, boolean add) {
      kernel.backward(call, dout, lse, delta, into, add);
      if (wrong.equals("dk")) {
        into.dk().select(1, 3).fill(0);
      } else if (call.options().isDeterministic()) {
        into.dq().fill(0);
      }
    }
  }
}
