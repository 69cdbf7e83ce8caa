package io.github.ulysses4j.transformer.kernels;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.lang.foreign.MemorySegment;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * The model cases are narrow. This compares the two devices on wide rows too, of which all, some or
 * none are aligned for vectors.
 */
class KernelsTest {
  private static final int ROWS = 9;
  private static final int[] IDS = {3, 0, 3, 8, 5, 3, 0, 5, 1};

  @ParameterizedTest
  @CsvSource({
    "F32,  1e-5, 600,  40, 0",
    "BF16, 1e-2, 8400, 40, 0",
    "BF16, 1e-2, 1292, 38, 0",
    "F32,  1e-5, 1222, 26, 1"
  })
  @NeedsGpu
  void theGpuGivesWhatTheCpuDoes(DType dtype, double tolerance, int width, int dim, int offset) {
    Map<String, float[]> expected = results(Device.cpu(), dtype, width, dim, offset);
    try (var device = CudaDevice.open(0)) {
      results(device, dtype, width, dim, offset)
          .forEach(
              (name, found) -> {
                float[] other = expected.get(name);
                double error =
                    IntStream.range(0, found.length)
                        .mapToDouble(i -> Math.abs(found[i] - other[i]) / (1 + Math.abs(other[i])))
                        .reduce(0, Math::max);
                assertThat(error).as(name).isLessThan(tolerance);
              });
    }
  }

  @Test
  void theLossOfExtremeLogitsIsExactAndNanStaysNan() {
    checkExtremeLogits(Device.cpu());
  }

  @Test
  @NeedsGpu
  void theLossOfExtremeLogitsIsExactOnAGpuToo() {
    try (var device = CudaDevice.open(0)) {
      checkExtremeLogits(device);
    }
  }

  private static void checkExtremeLogits(Device device) {
    float[] values = {1e4f, -1e4f, 0, 1e4f, 0, Float.NaN, Float.NEGATIVE_INFINITY, 3};
    try (var arena = TensorArena.on(device)) {
      Tensor logits = arena.copyOf(Tensor.wrap(values, 4, 2));
      Tensor losses = arena.allocate(DType.F32, 4);

      Kernels.on(device).crossEntropy(losses, logits, logits, arena.copyOf(ints(1, 1, 0, 1)));

      assertThat(losses.toFloatArray()).containsExactly(2e4f, 0, Float.NaN, 0);
      assertThat(logits.select(0, 0).toFloatArray()).containsExactly(1, -1);
    }
  }

  /** Each matrix starts {@code offset} elements after an aligned address. */
  private static Map<String, float[]> results(
      Device device, DType dtype, int width, int dim, int offset) {
    Kernels kernels = Kernels.on(device);
    var random = new Random(1);
    var tensors = new LinkedHashMap<String, Tensor>();
    try (var arena = TensorArena.on(device)) {
      BiFunction<String, DType, Tensor> matrix =
          (name, type) -> {
            float[] values = new float[ROWS * width];
            for (int i = 0; i < values.length; i++) {
              values[i] = (float) random.nextGaussian(0, 3);
            }
            Tensor tensor =
                arena
                    .allocate(type, offset + values.length)
                    .slice(0, offset, values.length)
                    .reshape(ROWS, width);
            tensors.put(name, tensor.copyFrom(Tensor.wrap(values, ROWS, width)));
            return tensor;
          };
      Function<String, Tensor> of = name -> matrix.apply(name, dtype);
      Function<String, Tensor> vector =
          name -> matrix.apply(name, DType.F32).reshape((long) ROWS * width);
      Tensor x = of.apply("input");
      kernels.embed(of.apply("embed"), x, IDS);
      kernels.embedBackward(matrix.apply("embedBackward", DType.F32), x, IDS, 5);
      for (int group : List.of(width, dim)) {
        Tensor weight = x.select(0, 0).slice(0, 0, group);
        kernels.rmsNorm(of.apply("norm" + group), x, weight, 1e-5f);
        kernels.rmsNormBackward(of.apply("dx" + group), of.apply("dw" + group), x, weight, 1e-5f);
      }
      long[] turns = random.longs(dim / 2).toArray();
      kernels.rotate(
          of.apply("rotate"),
          arena.copyOf(ints(IDS)),
          arena.copyOf(Tensor.wrap(MemorySegment.ofArray(turns), DType.I64, turns.length)),
          1.5f,
          false);
      kernels.swiglu(of.apply("swiglu").slice(1, 8, width / 2), x);
      kernels.swigluBackward(of.apply("dGateUp"), of.apply("activation").slice(1, 0, width / 2));
      kernels.crossEntropy(
          vector.apply("losses").slice(0, 0, ROWS),
          of.apply("dlogits"),
          matrix.apply("logits", DType.F32),
          arena.copyOf(ints(0, width - 1, -100, 256, 255, 31, 32, 300, 1)));
      Tensor gradients = vector.apply("gradients");
      var update = new Kernels.Update(0.5f, 0.9f, 0.1f, 0.05f, 0.3f, 0.7f, 1e-8f);
      kernels.adamW(
          vector.apply("weights"),
          vector.apply("means"),
          vector.apply("squares").fill(2),
          gradients,
          update);
      var results = new LinkedHashMap<String, float[]>();
      tensors.forEach((name, tensor) -> results.put(name, tensor.toFloatArray()));
      double sum = kernels.sumOfSquares(List.of(gradients, gradients.slice(0, 0, 0)));
      results.put("sumOfSquares", new float[] {(float) sum});
      return results;
    }
  }

  private static Tensor ints(int... values) {
    return Tensor.wrap(MemorySegment.ofArray(values), DType.I32, values.length);
  }
}
