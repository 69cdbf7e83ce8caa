package io.github.ulysses4j.attention.cpu;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseResults;
import io.github.ulysses4j.attention.testing.CaseTensors;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.LocalAttentionRunner;
import io.github.ulysses4j.attention.testing.ParallelRun;
import io.github.ulysses4j.attention.testing.StridePattern;
import io.github.ulysses4j.attention.testing.TestSchemes;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class LargeOffsetsTest {
  private static final long STRIDE = 1L << 30;
  private static final int SLOT_BYTES = 1024;

  @BeforeAll
  static void useVectorKernels() {
    WarmKernels.require();
  }

  @ParameterizedTest(name = "{0}, axis {1}")
  @CsvSource({"F32, 0", "F32, 1", "F32, 2", "BF16, 1", "F16, 1"})
  void readsAndWritesRowsThatAreAGibiElementApart(DType dtype, int axis, @TempDir Path folder)
      throws IOException {
    var inputs = new CaseInputs(new AttentionCase(3).batch(3).heads(3, 3).dtype(dtype));
    try (var file =
            FileChannel.open(
                folder.resolve("sparse"),
                StandardOpenOption.CREATE_NEW,
                StandardOpenOption.SPARSE,
                StandardOpenOption.READ,
                StandardOpenOption.WRITE);
        var mapping = Arena.ofShared();
        var arena = TensorArena.on(Device.cpu())) {
      MemorySegment memory =
          file.map(
              FileChannel.MapMode.READ_WRITE,
              0,
              2 * STRIDE * Float.BYTES + 10 * SLOT_BYTES,
              mapping);
      var near = CaseTensors.of(inputs, StridePattern.CONTIGUOUS, arena);
      var far = new ArrayList<Tensor>();
      for (int slot = 0; slot < 10; slot++) {
        MemorySegment start = memory.asSlice((long) slot * SLOT_BYTES);
        long[] strides = slot < 8 ? new long[] {72, 24, 8, 1} : new long[] {9, 3, 1};
        strides[axis] = STRIDE;
        far.add(
            slot < 8
                ? Tensor.wrap(start, dtype, inputs.spec.qShape(), strides)
                : Tensor.wrap(start, F32, inputs.spec.lseShape(), strides));
      }
      var call =
          AttentionCall.of(
              far.get(0).copyFrom(near.q()),
              far.get(1).copyFrom(near.k()),
              far.get(2).copyFrom(near.v()),
              near.options());
      Tensor dout = far.get(3).copyFrom(near.dout());
      var output = AttentionOutput.of(far.get(4), far.get(8));
      var gradients = Gradients.of(far.get(5), far.get(6), far.get(7));
      var attention = LocalAttention.on(Device.cpu());

      attention.forward(call, output);
      output.writeDelta(dout, far.get(9));
      attention.backward(call, dout, output.lse(), far.get(9), gradients, false);

      new CaseResults(output, gradients)
          .assertSameBitsAs(new LocalAttentionRunner(attention, arena).whole(inputs), inputs.spec);
    }
  }

  @Test
  void everyStrategyTakesABatchOfSeventyThousand() {
    checkOnTwoRanks(largeBatch().sinks(), TestSchemes.WITH_EVERY_OPTION);
    checkOnTwoRanks(largeBatch(), List.of(Strategy.COLAI));
  }

  private static AttentionCase largeBatch() {
    return new AttentionCase(1).batch(70_000).dims(2, 2);
  }

  private static void checkOnTwoRanks(AttentionCase spec, List<Strategy> strategies) {
    var inputs = new CaseInputs(spec);
    var expected = new ExpectedResults(inputs);
    for (Strategy strategy : strategies) {
      var parallel = new ParallelRun(strategy, 2, false, StridePattern.CONTIGUOUS);
      expected.check(parallel.run(inputs), parallel);
    }
  }
}
