package io.github.ulysses4j.attention;

import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import org.junit.jupiter.api.Test;

@NeedsGpu
class CudaOtherStreamTest {
  @Test
  void aTensorOfAnotherStreamIsRefusedUntilTheCallerMovesIt() {
    try (var other = CudaDevice.open(0);
        var gpu = CudaDevice.open(0);
        var world = Communicator.alone(gpu);
        var theirs = TensorArena.on(other);
        var arena = TensorArena.on(gpu)) {
      var attention = SequenceParallelAttention.ulysses(world);
      var layout = attention.layout(1);
      var full = AttentionOptions.full();
      Tensor x = theirs.allocate(F32, 1, 1, 1, 8).fill(3);
      assertThatThrownBy(() -> attention.forwardOnly(x, x, x, layout, full, arena))
          .isInstanceOf(IllegalArgumentException.class)
          .hasMessageContainingAll("orders their streams", "tensor.on(world.device())");

      other.synchronize();
      Tensor y = x.on(gpu);
      assertThat(attention.forwardOnly(y, y, y, layout, full, arena).out().toFloatArray())
          .containsOnly(3);
    }
  }
}
