package io.github.ulysses4j.attention.cuda;

import static io.github.ulysses4j.memory.DType.BF16;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.cuda.HopperLaunch.Grid;
import io.github.ulysses4j.attention.cuda.KernelSettings.Kernels;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.internal.MemoryInternals;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The grids of launches that are too long to emulate: 16 heads of 128, on 132 SMs. */
class HopperGridTest {
  @ParameterizedTest
  @CsvSource({
    "512,     -1,  0,    0,   64,   64", // fewer strips than SMs
    "4096,    -1,  0,    0,   132,  512", // too short to be worth retiring
    "16384,   -1,  0,    0,   388,  8",
    "16384,   511, 0,    0,   132,  2048",
    "16384,   -1,  32,   0,   132,  2048",
    "1048576, -1,  0,    0,   8324, 16",
    "1048576, -1,  0,    120, 120,  131072"
  })
  void longLaunchesRetireTheirBlocks(
      long tokens, long window, int documents, int limit, long blocks, long each) {
    Tensor q = MemoryInternals.INTERNALS.placeholder(BF16, 1, tokens, 16, 128);
    var call = AttentionCall.of(q, q, q, AttentionOptions.causal().withWindow(window, -1));
    var launch =
        new HopperLaunch(
            new AttentionParams(call, q, q, false, null),
            new KernelSettings(Kernels.AUTO, 0, 0, limit, 0, 0),
            1);
    assertThat(launch.grid(tokens / 128 * 16, documents, 132)).isEqualTo(new Grid(blocks, each));
  }
}
