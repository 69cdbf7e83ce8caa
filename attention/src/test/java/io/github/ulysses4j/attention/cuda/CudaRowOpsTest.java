package io.github.ulysses4j.attention.cuda;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F32;
import static io.github.ulysses4j.memory.DType.U8;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.cache.PagedAttention;
import io.github.ulysses4j.attention.internal.Int8Rows;
import io.github.ulysses4j.attention.internal.Int8Rows.Conversion;
import io.github.ulysses4j.attention.internal.PageKernel;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Compares the row kernels with the CPU's. Each row lies between a margin before and one after it,
 * which decide whether all, some or none of the rows are aligned for vectors.
 */
@NeedsGpu
class CudaRowOpsTest {
  @ParameterizedTest
  @CsvSource({
    "BF16, BF16, 128, 0, 0",
    "F16,  F16,  256, 8, 0",
    "BF16, BF16, 576, 0, 0",
    "F32,  BF16, 72,  0, 0",
    "BF16, F32,  141, 0, 3",
    "F32,  F32,  200, 1, 7",
    "F16,  BF16, 96,  0, 1",
    "BF16, BF16, 1,   0, 0"
  })
  void deltaAndMergeMatchTheCpu(DType first, DType second, int dim, int before, int after) {
    compare(
        before,
        after,
        2e-5,
        data -> {
          Tensor otherLse = data.random(F32, 2, 3, 7);
          otherLse.select(2, 4).fill(Double.NEGATIVE_INFINITY);
          var other = AttentionOutput.of(data.random(first, 2, 7, 3, dim), otherLse);
          other.writeDelta(data.random(second, 2, 7, 3, dim), data.random(F32, 2, 3, 7));
          Tensor lse = data.random(F32, 2, 3, 7);
          lse.slice(2, 4, 2).fill(Double.NEGATIVE_INFINITY);
          AttentionOutput.of(data.random(F32, 2, 7, 3, dim), lse).merge(other);
        });
  }

  /** A block takes 4,096 tokens at a time, and 64 heads have at most 255 blocks each. */
  @ParameterizedTest
  @CsvSource({
    "2,   3,  8203, 0, 1, false",
    "1,   2,  4100, 1, 0, false",
    "2,   4,  300,  0, 0, true",
    "257, 64, 1,    0, 0, false",
    "1,   2,  0,    0, 0, false"
  })
  void theSinkGradientMatchesTheCpu(
      int batch, int heads, int tokens, int before, int after, boolean tokensFirst) {
    compare(
        before,
        after,
        1e-4,
        data -> {
          Tensor delta =
              tokensFirst
                  ? data.random(F32, batch, tokens, heads).transpose(1, 2)
                  : data.random(F32, batch, heads, tokens);
          Tensor sinks = data.random(F32, heads);
          sinks.slice(0, 0, 1).fill(Double.NEGATIVE_INFINITY);
          AttentionOutput.of(
                  data.random(BF16, batch, tokens, heads, 1),
                  data.random(F32, batch, heads, tokens))
              .writeSinkGradient(sinks, delta, data.random(F32, heads));
        });
  }

  /**
   * The devices may round a code differently, so the tolerance is one step of a grid. Each page is
   * written in two parts, so that its grids grow, and 26 pages take two launches.
   */
  @ParameterizedTest
  @CsvSource({
    "BF16, 128, 1,  45,  0, 0",
    "F32,  256, 1,  9,   8, 0",
    "F16,  21,  1,  263, 0, 3",
    "BF16, 40,  1,  37,  1, 7",
    "F32,  19,  26, 5,   0, 0"
  })
  void int8PagesMatchTheCpu(DType dtype, int dim, int pages, int tokens, int before, int after) {
    compare(
        before,
        after,
        0.04,
        data -> {
          var starts = new ArrayList<Conversion>();
          var ends = new ArrayList<Conversion>();
          var reads = new ArrayList<Conversion>();
          for (int page = 0; page < pages; page++) {
            int count = tokens + page % 3 * 16;
            Tensor plain = data.random(dtype, 1, count, 2, dim);
            plain.select(1, 1).fill(0);
            var coded =
                new Int8Rows(
                    data.uncompared(U8, 1, count, 2, dim),
                    data.uncompared(BF16, 1, 2, count),
                    data.uncompared(F32, 1, 2, 2, dim));
            var start =
                new Int8Rows(
                    coded.codes().slice(1, 0, 3), coded.scales().slice(2, 0, 3), coded.grids());
            starts.add(new Conversion(start, plain.slice(1, 0, 3)));
            ends.add(new Conversion(coded, plain.slice(1, 3, count - 3)));
            reads.add(new Conversion(coded, data.random(dtype, plain.shape())));
          }
          PageKernel kernel = PagedAttention.kernelOf(data.arena.device());
          kernel.quantize(starts);
          kernel.quantize(ends);
          kernel.dequantize(reads);
        });
  }

  /** Runs the work on both devices, and compares its tensors together with their margins. */
  private static void compare(int before, int after, double tolerance, Consumer<Data> work) {
    List<float[]> expected = results(Device.cpu(), before, after, work);
    try (var gpu = CudaDevice.open(0)) {
      List<float[]> found = results(gpu, before, after, work);
      for (int t = 0; t < expected.size(); t++) {
        float[] a = found.get(t);
        float[] b = expected.get(t);
        double error =
            IntStream.range(0, a.length)
                .mapToDouble(i -> a[i] == b[i] ? 0 : Math.abs(a[i] - b[i]) / (1 + Math.abs(b[i])))
                .reduce(0, Math::max);
        assertThat(error).as("tensor %d", t).isFinite().isLessThan(tolerance);
      }
    }
  }

  private static List<float[]> results(Device device, int before, int after, Consumer<Data> work) {
    try (var arena = TensorArena.on(device)) {
      var data = new Data(arena, before, after, new Random(1), new ArrayList<>());
      work.accept(data);
      return data.compared.stream().map(Tensor::toFloatArray).toList();
    }
  }

  private record Data(
      TensorArena arena, int before, int after, Random source, List<Tensor> compared) {
    Tensor random(DType dtype, long... shape) {
      Tensor whole = withMargins(dtype, shape);
      float[] values = new float[(int) whole.elementCount()];
      for (int i = 0; i < values.length; i++) {
        values[i] = (float) source.nextGaussian();
      }
      compared.add(whole.copyFrom(Tensor.wrap(values, whole.shape())));
      return withoutMargins(whole);
    }

    Tensor uncompared(DType dtype, long... shape) {
      return withoutMargins(withMargins(dtype, shape));
    }

    private Tensor withMargins(DType dtype, long[] shape) {
      long[] wider = Arrays.copyOf(shape, shape.length);
      wider[wider.length - 1] += before + after;
      return arena.allocate(dtype, wider);
    }

    private Tensor withoutMargins(Tensor whole) {
      int last = whole.axes() - 1;
      return whole.slice(last, before, whole.size(last) - before - after);
    }
  }
}
