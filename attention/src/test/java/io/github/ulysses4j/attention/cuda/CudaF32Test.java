package io.github.ulysses4j.attention.cuda;

import static io.github.ulysses4j.attention.testing.StridePattern.CONTIGUOUS;
import static io.github.ulysses4j.attention.testing.StridePattern.PADDED;
import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseResults;
import io.github.ulysses4j.attention.testing.CaseTensors;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.LocalAttentionRunner;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.TensorArena;
import java.util.Arrays;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** The f32 kernels at every family's dims, and on the values that 3xTF32 could get wrong. */
@NeedsGpu
class CudaF32Test {
  private final CudaDevice gpu = CudaDevice.open(0);
  private final TensorArena arena = TensorArena.on(gpu);
  private final CudaKernel kernel = new CudaKernel(gpu);
  private final LocalAttentionRunner runner = new LocalAttentionRunner(kernel, arena);

  @AfterEach
  void close() {
    arena.close();
    gpu.close();
  }

  /** The kernels skip the padding 32 columns at a time, apart for the two dims. */
  @ParameterizedTest
  @CsvSource({"32, 33", "33, 32", "96, 65", "31, 97", "160, 129", "128, 225"})
  void takesEveryOptionOnUnalignedRowsOfPaddedDims(int dim, int valueDim) {
    var spec = AttentionCase.withEveryOption(70).heads(2, 1).dims(dim, valueDim);
    var inputs = new CaseInputs(spec);
    new ExpectedResults(inputs).check(runner.whole(inputs, PADDED, F32), "padded");
  }

  /** A hidden tile that was multiplied would spread its NaN, even with weights of 0. */
  @ParameterizedTest
  @ValueSource(ints = {64, 128, 256})
  void skipsTheTilesThatABlockMaskHides(int dim) {
    var spec = new AttentionCase(40).keys(192).heads(1, 1).dims(dim, dim).blocks(64, false);
    var inputs = new CaseInputs(spec);
    System.arraycopy(new float[] {1, 0, 1}, 0, inputs.mask, 0, 3);
    var expected = new ExpectedResults(inputs);
    Arrays.fill(inputs.k, 64 * dim, 128 * dim, Float.NaN);
    Arrays.fill(inputs.v, 64 * dim, 128 * dim, Float.NaN);
    expected.check(runner.whole(inputs), "with NaN in the hidden block");
  }

  /** The first 20 queries see no key, and the next 50 see none of the second part. */
  @ParameterizedTest
  @ValueSource(ints = {64, 100, 256})
  void mergesEachPartOfTheKeysIntoTheStoredResult(int dim) {
    var spec = new AttentionCase(150).keys(130).heads(2, 1).dims(dim, dim - 1).causal().sinks();
    var inputs = new CaseInputs(spec);
    var tensors = CaseTensors.of(inputs, CONTIGUOUS, arena);
    AttentionOutput merged = tensors.newOutput(F32, PADDED, arena);

    kernel.forward(part(tensors, 0, 50, false), merged);
    kernel.forwardAndMerge(part(tensors, 50, 70, false), merged);
    kernel.forwardAndMerge(part(tensors, 120, 10, true), merged);

    new ExpectedResults(inputs).checkForward(DecodeRun.read(spec, merged), "merged");
  }

  static AttentionCall part(CaseTensors whole, int first, int keys, boolean hasSinks) {
    return AttentionCall.of(
            whole.q(),
            whole.k().slice(1, first, keys),
            whole.v().slice(1, first, keys),
            hasSinks ? whole.options() : whole.options().withoutSinks())
        .withKeys(first, whole.k().size(1));
  }

  /** Rounded to the nearest tf32, these values would be infinite. */
  @Test
  void takesTheLargestFloats() {
    var inputs = new CaseInputs(new AttentionCase(1).keys(2).heads(1, 1).dims(1, 1));
    inputs.q[0] = 0.5f;
    inputs.dout[0] = 0.25f;
    inputs.k[1] = -Float.MAX_VALUE;
    inputs.v[1] = Float.MAX_VALUE;
    inputs.v[0] = 3;

    CaseResults results = runner.whole(inputs);

    assertThat(results.out).containsExactly(3);
    assertThat(Math.abs(results.dq[0])).isZero();
    assertThat(results.dv).containsExactly(0.25, 0);
  }

  /** The forward pass runs on the decode kernels, which sum a score in another order. */
  @Test
  void hugeLogitsGiveNoWeightAboveOneInTheBackwardPass() {
    var spec = new AttentionCase(16).keys(2048).heads(1, 1).dims(32, 1).amplitude(1e5f);
    var inputs = new CaseInputs(spec);
    Arrays.fill(inputs.dout, 1);

    CaseResults results = runner.whole(inputs);

    assertThat(Arrays.stream(results.dv).sum()).as("sum of all weights").isBetween(1.0, 16.0);
    assertThat(results.all()).allMatch(values -> Arrays.stream(values).allMatch(Double::isFinite));
  }

  @Test
  void aNanQueryReachesItsOwnOutputAndEveryGradientOfItsKeys() {
    var inputs = new CaseInputs(new AttentionCase(2).heads(1, 1).dims(1, 1));
    inputs.q[0] = Float.NaN;

    CaseResults results = runner.whole(inputs);

    assertThat(results.out[0]).isNaN();
    assertThat(results.out[1]).isFinite();
    assertThat(Arrays.stream(results.dk)).allMatch(x -> x.isNaN());
    assertThat(Arrays.stream(results.dv)).allMatch(x -> x.isNaN());
  }
}
