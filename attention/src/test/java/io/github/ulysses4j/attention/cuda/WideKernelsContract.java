package io.github.ulysses4j.attention.cuda;

import static io.github.ulysses4j.attention.testing.CaseMasks.KeyMaskKind.HOLES;
import static io.github.ulysses4j.attention.testing.CaseMasks.PadKind.LEFT;
import static io.github.ulysses4j.attention.testing.CaseMasks.RangeKind.TWO_LISTED;
import static io.github.ulysses4j.attention.testing.StridePattern.CONTIGUOUS;
import static io.github.ulysses4j.attention.testing.StridePattern.INSET;
import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.BOOL;
import static io.github.ulysses4j.memory.DType.F16;
import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseMasks;
import io.github.ulysses4j.attention.testing.CaseTensors;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.StridePattern;
import io.github.ulysses4j.attention.testing.TestSettings;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.TensorArena;
import java.util.Random;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** What the kernels for head dims above 256 must do on every GPU. */
abstract class WideKernelsContract {
  final CudaDevice gpu = CudaDevice.open(0);
  final TensorArena arena = TensorArena.on(gpu);
  // The self-test would take longer than these cases do, and other tests run it.
  final CudaKernel kernel = new CudaKernel(gpu, KernelSettings.fromProperties(), _ -> true);

  /** Runs a case on the kernels under test, and compares it with the reference. */
  abstract void check(CaseInputs inputs, StridePattern strides);

  @AfterEach
  void close() {
    arena.close();
    gpu.close();
  }

  static Stream<AttentionCase> cases() {
    return Stream.of(
        AttentionCase.withEveryOption(70).heads(2, 1).dims(320, 64).scale(0.1f).dtype(BF16),
        new AttentionCase(70).keys(130).heads(1, 1).dims(64, 512).window(40, 3).dtype(F16),
        // The first queries see no key.
        new AttentionCase(90).keys(20).heads(1, 1).dims(264, 264).causal().sinks().dtype(BF16),
        // Huge logits move the softmax's reference from tile to tile.
        new AttentionCase(20).keys(190).heads(1, 1).dims(8, 328).amplitude(30).dtype(F16),
        masked(new CaseMasks().keyMask(HOLES).ranges(TWO_LISTED)),
        masked(new CaseMasks().padding(LEFT, 67)).causal().alibi(),
        masked(new CaseMasks().mask(BOOL, "qk").trainableBias(BF16, "hqk")).softcap(2));
  }

  private static AttentionCase masked(CaseMasks masks) {
    return new AttentionCase(75).heads(1, 1).dims(264, 72).dtype(BF16).with(masks);
  }

  @ParameterizedTest
  @MethodSource("cases")
  void matchesTheReference(AttentionCase spec) {
    check(new CaseInputs(spec), INSET);
  }

  static LongStream seeds() {
    return TestSettings.seeds(100);
  }

  /** Returns a random case with at most two heads, and one or both head dims above 256. */
  static AttentionCase randomCase(long seed) {
    var random = new Random(seed + 1);
    AttentionCase spec = AttentionCase.random(seed, 140);
    int wide = random.nextInt(257, 577);
    int other = random.nextInt(1, 577);
    spec.heads(2, random.nextInt(1, 3));
    if (random.nextBoolean()) {
      spec.randomMasks(random);
    }
    return random.nextBoolean() ? spec.dims(wide, other) : spec.dims(other, wide);
  }

  /** The first 10 queries see no key, and the next 20 see none of the second part. */
  @Test
  void mergesEachPartOfTheKeysIntoTheStoredResult() {
    var spec = new AttentionCase(70).keys(60).heads(1, 1).dims(72, 504).causal().sinks();
    var inputs = new CaseInputs(spec.dtype(BF16));
    var whole = CaseTensors.of(inputs, CONTIGUOUS, arena);
    AttentionOutput merged = whole.newOutput(F32, INSET, arena);

    kernel.forward(CudaF32Test.part(whole, 0, 20, false), merged);
    kernel.forwardAndMerge(CudaF32Test.part(whole, 20, 30, false), merged);
    kernel.forwardAndMerge(CudaF32Test.part(whole, 50, 10, true), merged);

    new ExpectedResults(inputs).checkForward(DecodeRun.read(spec, merged), "merged");
  }

  @Test
  void takesValuesThatAreAViewOfTheKeys() {
    var spec = new AttentionCase(20).keys(140).heads(2, 2).dims(320, 264).causal().dtype(BF16);
    checkForward(new CaseInputs(spec), CONTIGUOUS, true);
  }

  /** With {@code latent}, V is replaced by a view of the first columns of K. */
  void checkForward(CaseInputs inputs, StridePattern strides, boolean latent) {
    AttentionCase spec = inputs.spec;
    for (int row = 0; latent && row < inputs.k.length / spec.dim; row++) {
      System.arraycopy(inputs.k, row * spec.dim, inputs.v, row * spec.valueDim, spec.valueDim);
    }
    var tensors = CaseTensors.of(inputs, strides, arena);
    AttentionOutput output = tensors.newOutput(spec.dtype, strides, arena);
    var v = latent ? tensors.k().slice(3, 0, spec.valueDim) : tensors.v();
    kernel.forward(AttentionCall.of(tensors.q(), tensors.k(), v, tensors.options()), output);
    new ExpectedResults(inputs).checkForward(DecodeRun.read(spec, output), "forward");
  }
}
