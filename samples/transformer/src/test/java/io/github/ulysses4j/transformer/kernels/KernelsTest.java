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

/** The model cases are narrow. This compares the two devices on rows wider than a block. */
class KernelsTest {
  private static final int ROWS = 9;
  private static final int WIDTH = 600;
  private static final int[] IDS = {3, 0, 3, 8, 5, 3, 0, 5, 1};

  @ParameterizedTest
  @CsvSource({"F32, 1e-5", "BF16, 1e-2"})
  @NeedsGpu
  void theGpuGivesWhatTheCpuDoes(DType dtype, double tolerance) {
    Map<String, float[]> expected = results(Device.cpu(), dtype);
    try (var device = CudaDevice.open(0)) {
      results(device, dtype)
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
    Tensor logits = Tensor.wrap(new float[] {1e4f, -1e4f, 0, 1e4f, 0, Float.NaN}, 3, 2);
    Tensor losses = Tensor.wrap(new float[3], 3);

    Kernels.on(Device.cpu()).crossEntropy(losses, logits, logits, ints(1, 1, 0));

    assertThat(losses.toFloatArray()).containsExactly(2e4f, 0, Float.NaN);
    assertThat(logits.select(0, 0).toFloatArray()).containsExactly(1, -1);
  }

  private static Map<String, float[]> results(Device device, DType dtype) {
    Kernels kernels = Kernels.on(device);
    var random = new Random(1);
    var tensors = new LinkedHashMap<String, Tensor>();
    try (var arena = TensorArena.on(device)) {
      BiFunction<String, DType, Tensor> matrix =
          (name, type) -> {
            float[] values = new float[ROWS * WIDTH];
            for (int i = 0; i < values.length; i++) {
              values[i] = (float) random.nextGaussian(0, 3);
            }
            Tensor tensor = arena.allocate(type, ROWS, WIDTH);
            tensors.put(name, tensor.copyFrom(Tensor.wrap(values, ROWS, WIDTH)));
            return tensor;
          };
      Function<String, Tensor> of = name -> matrix.apply(name, dtype);
      Function<String, Tensor> vector = name -> matrix.apply(name, DType.F32).reshape(ROWS * WIDTH);
      Tensor x = of.apply("input");
      kernels.embed(of.apply("embed"), x, IDS);
      kernels.embedBackward(matrix.apply("embedBackward", DType.F32), x, IDS, 5);
      for (int width : List.of(WIDTH, 40)) {
        Tensor weight = x.select(0, 0).slice(0, 0, width);
        kernels.rmsNorm(of.apply("norm" + width), x, weight, 1e-5f);
        kernels.rmsNormBackward(of.apply("dx" + width), of.apply("dw" + width), x, weight, 1e-5f);
      }
      kernels.swiglu(of.apply("swiglu").slice(1, 1, WIDTH / 2), x);
      kernels.swigluBackward(of.apply("dGateUp"), of.apply("activation").slice(1, 0, WIDTH / 2));
      kernels.crossEntropy(
          vector.apply("losses").slice(0, 0, ROWS),
          of.apply("dlogits"),
          matrix.apply("logits", DType.F32),
          arena.copyOf(ints(0, 599, -100, 256, 255, 31, 32, 300, 1)));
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
