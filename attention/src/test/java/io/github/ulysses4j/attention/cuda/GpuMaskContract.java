package io.github.ulysses4j.attention.cuda;

import static io.github.ulysses4j.attention.testing.StridePattern.CONTIGUOUS;
import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.BOOL;
import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.KeyRanges;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.MaskContract;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseMasks;
import io.github.ulysses4j.attention.testing.CaseMasks.KeyMaskKind;
import io.github.ulysses4j.attention.testing.CaseMasks.RangeKind;
import io.github.ulysses4j.attention.testing.CaseResults;
import io.github.ulysses4j.attention.testing.CaseTensors;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.LocalAttentionRunner;
import io.github.ulysses4j.bindings.testing.Emulator;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.memory.internal.MemoryInternals;
import java.util.Arrays;
import java.util.List;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;

/** What the kernels of each GPU architecture must do with masks, beyond being exact. */
abstract class GpuMaskContract extends MaskContract {
  @Override
  protected Device openDevice() {
    return CudaDevice.open(0);
  }

  private static AttentionCase small(int queries, int keys, CaseMasks masks) {
    return new AttentionCase(queries).keys(keys).heads(1, 1).dims(8, 8).dtype(BF16).with(masks);
  }

  private CaseResults run(CaseInputs inputs) {
    try (var device = openDevice();
        var arena = TensorArena.on(device)) {
      return new LocalAttentionRunner(attentionOn(device), arena).whole(inputs);
    }
  }

  /** A hidden tile that was multiplied would spread its NaN, even with weights of 0. */
  private void checkThatItSkips(CaseInputs inputs, int firstKey, int endKey) {
    var expected = new ExpectedResults(inputs);
    Arrays.fill(inputs.k, firstKey * 8, endKey * 8, Float.NaN);
    Arrays.fill(inputs.v, firstKey * 8, endKey * 8, Float.NaN);
    expected.check(run(inputs), "with NaN in the hidden tiles");
  }

  @Test
  void skipsTheTilesBetweenTwoRanges() {
    var masks = new CaseMasks().ranges(RangeKind.FIRST_AND_WINDOW, new long[] {4, 20});
    checkThatItSkips(new CaseInputs(small(40, 700, masks).causal()), 128, 640);
  }

  @ParameterizedTest
  @EnumSource(names = {"BOOL", "F32", "BF16", "F16"})
  void skipsTheTilesThatADenseMaskHides(DType dtype) {
    var inputs = new CaseInputs(small(40, 300, new CaseMasks().mask(dtype, "qk")));
    for (int query = 0; query < 40; query++) {
      Arrays.fill(inputs.masks.mask, query * 300 + 128, query * 300 + 256, Float.NEGATIVE_INFINITY);
    }
    checkThatItSkips(inputs, 128, 256);
  }

  /** Each stretch of real keys is three runs of tiles, and a warp reads 32 runs at a time. */
  @Test
  void takesAListOfMoreRunsThanAWarpHasLanes() {
    var inputs = new CaseInputs(small(3, 9500, new CaseMasks().keyMask(KeyMaskKind.EDGES)));
    Arrays.setAll(inputs.masks.keyMask, key -> (key + 60) % 640 < 300 ? 1 : 0);
    for (float[] values : List.of(inputs.k, inputs.v)) {
      for (int i = 0; i < values.length; i++) {
        values[i] = Float.isNaN(values[i]) ? i % 7 * 0.25f : values[i];
      }
    }
    new ExpectedResults(inputs).check(run(inputs), "many runs");
  }

  @Test
  void takesADenseMaskAndABiasInHostMemory() {
    var masks = new CaseMasks().mask(BOOL, "bqk").trainableBias(BF16, "qk");
    var inputs = new CaseInputs(small(40, 50, masks).batch(2));
    try (var device = openDevice();
        var arena = TensorArena.on(device);
        var cpu = Device.cpu();
        var host = TensorArena.on(cpu)) {
      var on = CaseTensors.of(inputs, CONTIGUOUS, arena);
      var tensors = new CaseTensors(on.q(), on.k(), on.v(), on.dout(), inputs.options(host));
      var runner = new LocalAttentionRunner(attentionOn(device), arena);
      new ExpectedResults(inputs).check(runner.run(tensors.call(), tensors, CONTIGUOUS, F32), cpu);
    }
  }

  @Test
  @NeedsGpu(emulator = true)
  void aPreparedKernelLoadsNothingMoreAndNeverWaits() {
    var masks = new CaseMasks().keyMask(KeyMaskKind.HOLES).ranges(RangeKind.TWO_LISTED);
    var inputs = new CaseInputs(small(40, 40, masks.mask(BOOL, "qk").trainableBias(F32, "qk")));
    try (var device = openDevice();
        var arena = TensorArena.on(device)) {
      LocalAttention kernel = attentionOn(device);
      Runnable step = new LocalAttentionRunner(kernel, arena).repeatable(inputs);
      kernel.prepare(inputs.spec.shape(), TokenLayout.contiguous(40, 1), inputs.options(arena));
      long modules = Emulator.counter("liveModules");
      long waits = Emulator.counter("threadHostWaits");
      step.run();
      assertThat(Emulator.counter("liveModules")).isEqualTo(modules);
      assertThat(Emulator.counter("threadHostWaits")).isEqualTo(waits);
    }
  }

  static Stream<KeyRanges> wideRanges() {
    return Stream.of(KeyRanges.prefixLm(5000), KeyRanges.firstTokensAndWindow(4, 1024));
  }

  @ParameterizedTest
  @MethodSource("wideRanges")
  void theListsOfWideRangesGrowLinearlyWithTheLength(KeyRanges ranges) {
    try (var device = openDevice()) {
      LocalAttention kernel = attentionOn(device);
      long[] shorter = listBytes(kernel, ranges, 1 << 20);
      long[] longer = listBytes(kernel, ranges, 4 << 20);
      assertThat(longer[0]).as("forward").isBetween(shorter[0] + 1, 4 * shorter[0]);
      assertThat(longer[1]).as("backward").isBetween(shorter[1] + 1, 4 * shorter[1]);
    }
  }

  /** Returns what the ranges add to the scratch of the forward and of the backward pass. */
  private static long[] listBytes(LocalAttention kernel, KeyRanges ranges, long tokens) {
    Tensor q = MemoryInternals.INTERNALS.placeholder(BF16, 1, tokens, 1, 64);
    Tensor sums = MemoryInternals.INTERNALS.placeholder(F32, q.shape());
    var full = AttentionCall.of(q, q, q, AttentionOptions.full());
    var call = AttentionCall.of(q, q, q, full.options().withKeyRanges(ranges));
    var into = Gradients.of(sums, sums, sums);
    return new long[] {
      sum(kernel.forwardScratchBlocks(call)),
      sum(kernel.backwardScratchBlocks(call, into)) - sum(kernel.backwardScratchBlocks(full, into))
    };
  }

  private static long sum(long[] blocks) {
    return LongStream.of(blocks).sum();
  }
}
