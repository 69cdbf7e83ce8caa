package io.github.ulysses4j.cli;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Safetensors;
import io.github.ulysses4j.memory.Tensor;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;

/** Small tensors on the heap, and files of them. */
public final class Tensors {
  private Tensors() {}

  public static Tensor zeros(DType dtype, long... shape) {
    int count = (int) Arrays.stream(shape).reduce(1, (a, b) -> a * b);
    return Tensor.wrap(MemorySegment.ofArray(new long[count]), dtype, shape);
  }

  public static Tensor vector(DType dtype, float... values) {
    return as(dtype, Tensor.wrap(values, values.length));
  }

  public static Tensor as(DType dtype, Tensor source) {
    return zeros(dtype, source.shape()).copyFrom(source);
  }

  public static Map<String, Tensor> read(Path path) throws IOException {
    var tensors = new HashMap<String, Tensor>();
    try (var file = Safetensors.open(path)) {
      file.names().forEach(name -> tensors.put(name, as(file.get(name).dtype(), file.get(name))));
    }
    return tensors;
  }

  /** Equal infinities differ by 0, and NaN differs from everything by NaN. */
  public static double largestDifference(Tensor actual, Tensor expected) {
    assertThat(actual.shape()).isEqualTo(expected.shape());
    float[] got = actual.toFloatArray();
    float[] want = expected.toFloatArray();
    double largest = 0;
    for (int i = 0; i < want.length; i++) {
      largest = Math.max(largest, got[i] == want[i] ? 0 : Math.abs(got[i] - want[i]));
    }
    return largest;
  }
}
