package io.github.ulysses4j.attention.cpu;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseMasks;
import io.github.ulysses4j.attention.testing.CaseMasks.Pad;
import io.github.ulysses4j.attention.testing.CaseMasks.PadKind;
import io.github.ulysses4j.attention.testing.CaseResults;
import io.github.ulysses4j.attention.testing.CaseTensors;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.LocalAttentionRunner;
import io.github.ulysses4j.attention.testing.StridePattern;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.function.UnaryOperator;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The kernel reads a mask or a bias in another way for each contiguous axis, and for none. */
class DenseLayoutsTest {
  @BeforeAll
  static void useVectorKernels() {
    WarmKernels.require();
  }

  @ParameterizedTest
  @CsvSource({"BOOL, BF16, qk", "U8, F32, bhqk", "F32, F16, hqk", "BF16, F32, bq", "F16, BF16, hk"})
  void everyLayoutGivesTheSameBits(DType maskType, DType biasType, String axes) {
    DType drawnType = maskType == DType.U8 ? DType.BOOL : maskType;
    var masks = new CaseMasks().mask(drawnType, axes).trainableBias(biasType, axes);
    var spec = new AttentionCase(210).keys(301).batch(2).heads(2, 1).dims(4, 4).window(150, 20);
    var inputs = new CaseInputs(spec.with(masks));
    try (var arena = TensorArena.on(Device.cpu())) {
      CaseResults plain = run(inputs, maskType, arena, UnaryOperator.identity());
      new ExpectedResults(inputs).check(plain, "keys contiguous");
      run(inputs, maskType, arena, tensor -> withContiguousQueries(tensor, arena))
          .assertSameBitsAs(plain, "queries contiguous");
      run(inputs, maskType, arena, tensor -> withGaps(tensor, arena))
          .assertSameBitsAs(plain, "nothing contiguous");
    }
  }

  /** The results start as NaN. The strips here are wider than one chunk of the gradient. */
  @Test
  void aGradientOfFullSizeIsZeroWhereverNothingIsComputed() {
    var masks =
        new CaseMasks()
            .padding(new Pad(PadKind.LEFT, 130), new Pad(PadKind.RIGHT, 2000))
            .trainableBias(DType.F32, "bhqk");
    var spec = new AttentionCase(150).keys(2100).heads(2, 1).dims(2, 2).blocks(40, true);
    var inputs = new CaseInputs(spec.with(masks));
    try (var arena = TensorArena.on(Device.cpu())) {
      CaseResults results =
          new LocalAttentionRunner(LocalAttention.on(Device.cpu()), arena).whole(inputs);
      new ExpectedResults(inputs).check(results, "whole");
    }
  }

  private static Tensor withContiguousQueries(Tensor tensor, TensorArena arena) {
    long[] shape = tensor.transpose(2, 3).shape();
    return arena.allocate(tensor.dtype(), shape).transpose(2, 3).copyFrom(tensor);
  }

  private static Tensor withGaps(Tensor tensor, TensorArena arena) {
    long[] shape = {tensor.size(0), tensor.size(1), tensor.size(2), tensor.size(3), 2};
    return arena.allocate(tensor.dtype(), shape).select(4, 0).copyFrom(tensor);
  }

  /** Runs both passes with the mask, the bias and dbias in one layout. */
  private static CaseResults run(
      CaseInputs inputs, DType maskType, TensorArena arena, UnaryOperator<Tensor> layout) {
    var strides = StridePattern.CONTIGUOUS;
    var tensors = CaseTensors.of(inputs, strides, arena);
    Tensor drawn = tensors.options().mask().orElseThrow();
    Tensor mask = arena.allocate(maskType, drawn.shape()).copyFrom(drawn);
    if (maskType == DType.U8) { // any number but 0 shows a pair
      float[] flags = mask.toFloatArray();
      for (int i = 0; i < flags.length; i++) {
        flags[i] *= 1 + i / 7 % 255;
      }
      mask.copyFrom(Tensor.wrap(flags, mask.shape()));
    }
    AttentionOptions options =
        tensors
            .options()
            .withMask(layout.apply(mask))
            .withTrainableBias(layout.apply(tensors.options().bias().orElseThrow()));
    var call = AttentionCall.of(tensors.q(), tensors.k(), tensors.v(), options);
    AttentionOutput output = tensors.newOutput(DType.F32, strides, arena);
    Gradients plain = tensors.newGradients(DType.F32, strides, arena);
    Gradients into = plain.withBiasGradient(layout.apply(plain.dbias().orElseThrow()));
    var attention = LocalAttention.on(Device.cpu());
    attention.forward(call, output);
    Tensor delta = arena.copyOf(output.lse());
    output.writeDelta(tensors.dout(), delta);
    attention.backward(call, tensors.dout(), output.lse(), delta, into, false);
    return new CaseResults(output, into);
  }
}
