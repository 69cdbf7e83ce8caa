package io.github.ulysses4j.attention.cuda;

import static io.github.ulysses4j.attention.testing.StridePattern.CONTIGUOUS;
import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F16;
import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.internal.MergingAttention;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseResults;
import io.github.ulysses4j.attention.testing.CaseTensors;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.StridePattern;
import io.github.ulysses4j.bindings.testing.Emulator;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;

/** Merging in the forward kernels' epilogue, against float64. */
@NeedsGpu
class CudaMergeTest {
  private CudaDevice gpu;
  private TensorArena arena;
  private MergingAttention kernel;

  @BeforeEach
  void open() {
    gpu = CudaDevice.open(0);
    arena = TensorArena.on(gpu);
    kernel = (MergingAttention) LocalAttention.on(gpu);
  }

  @AfterEach
  void close() {
    arena.close();
    gpu.close();
  }

  static Stream<AttentionCase> eachOption() {
    return Stream.of(BF16, F16).flatMap(CudaMergeTest::eachOption);
  }

  private static Stream<AttentionCase> eachOption(DType dtype) {
    Supplier<AttentionCase> base = () -> new AttentionCase(150).heads(1, 1).dtype(dtype);
    return Stream.of(
        base.get().dims(64, 64),
        base.get().dims(128, 128).causal(),
        base.get().dims(256, 200).keys(40),
        base.get().dims(12, 7).causal(),
        // The first 90 rows see no key at all, and each other row misses some of the parts.
        base.get().keys(60).window(5, 0),
        base.get().keys(60).causal().heads(4, 2).sinks(),
        base.get().batch(2).documents(new long[] {0, 0, 33, 150}, new long[] {0, 75, 129, 150}),
        base.get().heads(2, 1).blocks(50, true),
        base.get().causal().dropout(0.3f),
        base.get().causal().softcap(2).alibi(),
        base.get().causal().amplitude(30),
        AttentionCase.withEveryOption(70).dtype(dtype));
  }

  @ParameterizedTest
  @MethodSource("eachOption")
  void mergesPartsOfTheKeysInEitherOrder(AttentionCase spec) {
    var inputs = new CaseInputs(spec);
    var expected = new ExpectedResults(inputs);
    int third = spec.keys / 3;
    // A part without keys can still bring the sinks, which come with the last part.
    expected.checkForward(
        merged(inputs, CONTIGUOUS, 0, third, 2 * third, spec.keys, spec.keys), "rising");
    expected.checkForward(merged(inputs, CONTIGUOUS, spec.keys, spec.keys, third, 0), "falling");
  }

  @ParameterizedTest
  @EnumSource
  void mergesIntoStridedAndUnalignedResults(StridePattern strides) {
    for (DType dtype : new DType[] {BF16, F16}) {
      var inputs =
          new CaseInputs(new AttentionCase(40).batch(2).heads(4, 2).dims(64, 48).dtype(dtype));
      new ExpectedResults(inputs).checkForward(merged(inputs, strides, 0, 17, 40), strides);
    }
  }

  @Test
  void writesNothingAroundTheResult() {
    var spec = new AttentionCase(40).heads(1, 1).dims(64, 48).dtype(BF16);
    var tensors = CaseTensors.of(new CaseInputs(spec), CONTIGUOUS, arena);
    Tensor out = arena.allocate(F32, 1, 42, 1, 64).fill(7);
    Tensor lse = arena.allocate(F32, 1, 1, 42).fill(1);
    var inside = AttentionOutput.of(out.slice(1, 1, 40).slice(3, 8, 48), lse.slice(2, 1, 40));
    kernel.forwardAndMerge(tensors.call(), inside);
    assertThat(inside.out().toFloatArray()).doesNotContain(7);
    inside.out().fill(7);
    inside.lse().fill(1);
    assertThat(out.toFloatArray()).containsOnly(7);
    assertThat(lse.toFloatArray()).containsOnly(1);
  }

  @ParameterizedTest
  @CsvSource({"BF16, 1, CONTIGUOUS", "F16, 5, PADDED", "BF16, 33, TRANSPOSED"})
  @NeedsGpu(emulator = true)
  void mergesFewQueriesOverManyKeysThroughAPartialResult(
      DType dtype, int queries, StridePattern strides) {
    var spec = new AttentionCase(queries).keys(4200).heads(2, 1).dims(16, 16).causal().sinks();
    var inputs = new CaseInputs(spec.dtype(dtype));
    long merges = Emulator.counter("launches:merge_rows");
    new ExpectedResults(inputs).checkForward(merged(inputs, strides, 0, 30, 2100, 4200), strides);
    assertThat(Emulator.counter("launches:merge_rows") - merges).isEqualTo(2);
  }

  @Test
  @NeedsGpu(emulator = true)
  void mergesOnTheGpusOwnKernelsWithNoOtherLaunchAndNoMemory() {
    var spec = new AttentionCase(40).heads(1, 1).dims(64, 64).dtype(BF16);
    var tensors = CaseTensors.of(new CaseInputs(spec), CONTIGUOUS, arena);
    AttentionOutput output = tensors.newOutput(F32, CONTIGUOUS, arena);
    kernel.forward(tensors.call(), output);
    gpu.synchronize();
    long merges = Emulator.counter("launches:merge_rows");
    gpu.memory().resetPeak();
    kernel.forwardAndMerge(tensors.call(), output);
    gpu.synchronize();
    assertThat(Emulator.counter("launches:merge_rows")).isEqualTo(merges);
    assertThat(gpu.memory().peakBytes()).isEqualTo(gpu.memory().liveBytes());
    assertThat(kernel.name())
        .isEqualTo(gpu.gpu().computeCapability() == 90 ? "cuda-sm90" : "cuda-sm80");
  }

  @Test
  void refusesAResultThatItCannotMergeInto() {
    var tensors = CaseTensors.of(new CaseInputs(new AttentionCase(8)), CONTIGUOUS, arena);
    Tensor lse = tensors.newOutput(F32, CONTIGUOUS, arena).lse();
    assertThatIllegalArgumentException()
        .isThrownBy(
            () -> kernel.forwardAndMerge(tensors.call(), AttentionOutput.of(tensors.q(), lse)))
        .withMessageContaining("out shares memory with q");

    var halves =
        CaseTensors.of(new CaseInputs(new AttentionCase(8).dtype(BF16)), CONTIGUOUS, arena);
    AttentionOutput rounded = halves.newOutput(BF16, CONTIGUOUS, arena);
    assertThatIllegalArgumentException()
        .isThrownBy(() -> kernel.forwardAndMerge(halves.call(), rounded))
        .withMessageContainingAll("out", "f32");

    AttentionOutput onHost;
    try (var host = TensorArena.on(Device.cpu())) {
      onHost = halves.newOutput(F32, CONTIGUOUS, host);
      assertThatIllegalArgumentException()
          .isThrownBy(() -> kernel.forwardAndMerge(halves.call(), onHost))
          .withMessageContaining("is on cpu");
    }
    assertThatIllegalStateException()
        .isThrownBy(() -> kernel.forwardAndMerge(halves.call(), onHost))
        .withMessageContaining("closed");
  }

  /** Writes the result over the keys between the first two cuts, and merges in each later part. */
  private CaseResults merged(CaseInputs inputs, StridePattern resultStrides, int... cuts) {
    var tensors = CaseTensors.of(inputs, CONTIGUOUS, arena);
    AttentionOutput output = tensors.newOutput(F32, resultStrides, arena);
    for (int i = 1; i < cuts.length; i++) {
      int first = Math.min(cuts[i - 1], cuts[i]);
      int count = Math.abs(cuts[i] - cuts[i - 1]);
      AttentionOptions options =
          i == cuts.length - 1 ? tensors.options() : tensors.options().withoutSinks();
      Tensor k = tensors.k().slice(1, first, count);
      Tensor v = tensors.v().slice(1, first, count);
      var call = AttentionCall.of(tensors.q(), k, v, options).withKeys(first, inputs.spec.keys);
      if (i == 1) {
        kernel.forward(call, output);
      } else {
        kernel.forwardAndMerge(call, output);
      }
    }
    return new CaseResults(output, tensors.newGradients(F32, CONTIGUOUS, arena));
  }
}
