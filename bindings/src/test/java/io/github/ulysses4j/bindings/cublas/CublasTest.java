package io.github.ulysses4j.bindings.cublas;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.github.ulysses4j.bindings.cuda.CudaContext;
import io.github.ulysses4j.bindings.cuda.CudaStream;
import io.github.ulysses4j.bindings.fixture.OnOneGpu;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.Executors;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

@NeedsGpu(cublas = true)
class CublasTest extends OnOneGpu {
  private static final int M = 5;
  private static final int N = 3;
  private static final int K = 7;
  private static final int LEADING = 8;
  private static final int STRIDE = LEADING * LEADING;

  private final Random random = new Random(3);

  @ParameterizedTest
  @CsvSource({
    "F32, F32, false, false, 1", "F32, F32, true, false, 3", "F16, F16, false, true, 1",
    "F16, F32, true, true, 2", "BF16, BF16, true, false, 2", "BF16, F32, false, false, 1"
  })
  void multipliesSmallIntegersExactly(
      CublasType in, CublasType out, boolean flipA, boolean flipB, int batch) {
    float[] a = integers(batch);
    float[] b = integers(batch);
    float[] c = integers(batch);
    Matrix left = flipA ? matrix(a, in).transpose() : matrix(a, in);
    Matrix right = flipB ? matrix(b, in).transpose() : matrix(b, in);
    Matrix result = matrix(c, out);

    try (var cublas = Cublas.create(stream)) {
      if (batch == 1) {
        cublas.gemm(M, N, K, 2, left, right, -1, result);
      } else {
        cublas.gemmStridedBatched(M, N, K, 2, left, right, -1, result, batch);
      }
    }

    for (int first = 0; first < c.length; first += STRIDE) {
      for (int i = 0; i < M; i++) {
        for (int j = 0; j < N; j++) {
          float sum = 0;
          for (int p = 0; p < K; p++) {
            sum += a[first + at(i, p, flipA)] * b[first + at(p, j, flipB)];
          }
          c[first + at(i, j, false)] = 2 * sum - c[first + at(i, j, false)];
        }
      }
    }
    int[] expected = encode(c, out);
    assertThat(read(result.address(), expected.length)).isEqualTo(expected);
  }

  @Test
  void worksFromVirtualThreadsInAContextThatIsNotPrimary() throws Exception {
    try (var other = CudaContext.create(context.gpu());
        var threads = Executors.newVirtualThreadPerTaskExecutor()) {
      CudaStream queue = other.createStream();
      long x = other.allocate(8).address();
      queue.fillInts(x, Float.floatToIntBits(3), 1);
      Matrix three = Matrix.of(x, CublasType.F32, 1);

      Cublas cublas = threads.submit(() -> Cublas.create(queue)).get();
      threads
          .submit(
              () -> cublas.gemm(1, 1, 1, 1, three, three, 0, Matrix.of(x + 4, CublasType.F32, 1)))
          .get();

      float[] product = new float[1];
      queue.download(MemorySegment.ofArray(product), x + 4);
      assertThat(product).containsExactly(9);
    }
  }

  @Test
  void refusesOperandsThatDoNotFit() {
    Matrix f32 = matrix(integers(1), CublasType.F32);
    Matrix f16 = matrix(integers(1), CublasType.F16);
    Cublas cublas = Cublas.create(stream);
    Map<String, Runnable> refusals =
        Map.of(
            "must share a type", () -> cublas.gemm(M, N, K, 1, f32, f16, 0, f32),
            "C is F16", () -> cublas.gemm(M, N, K, 1, f32, f32, 0, f16),
            "B has a leading dimension of 8, but its stored columns have 9",
                () -> cublas.gemm(M, N, 9, 1, f32, f32, 0, f32),
            "C cannot be transposed", () -> cublas.gemm(M, N, K, 1, f32, f32, 0, f32.transpose()),
            "n is -1", () -> cublas.gemm(M, -1, K, 1, f32, f32, 0, f32),
            "C's batch stride",
                () ->
                    cublas.gemmStridedBatched(M, N, K, 1, f32, f32, 0, f32.withBatchStride(0), 2));

    refusals.forEach(
        (message, call) ->
            assertThatIllegalArgumentException()
                .isThrownBy(call::run)
                .withMessageContaining(message));
    cublas.close();
    cublas.close();
    assertThatIllegalStateException()
        .isThrownBy(() -> cublas.gemm(M, N, K, 1, f16, f16, 0, f32))
        .withMessageContaining("Cublas is closed");
  }

  @Test
  void statusBecomesAnExceptionWithItsName() {
    assertThatExceptionOfType(CublasException.class)
        .isThrownBy(() -> CublasException.check(7, "cublasGemmEx"))
        .withMessageStartingWith("cublasGemmEx failed with CUBLAS_STATUS_INVALID_VALUE (7)");
  }

  private static int at(int row, int column, boolean transposed) {
    return transposed ? row * LEADING + column : column * LEADING + row;
  }

  /** Returns odd values from -3 to 3, so that every result is exact in bf16 and none is zero. */
  private float[] integers(int batch) {
    float[] values = new float[batch * STRIDE];
    for (int i = 0; i < values.length; i++) {
      values[i] = 2 * random.nextInt(4) - 3;
    }
    return values;
  }

  private Matrix matrix(float[] values, CublasType type) {
    return Matrix.of(bufferOf(encode(values, type)).address(), type, LEADING)
        .withBatchStride(STRIDE);
  }

  private static int[] encode(float[] values, CublasType type) {
    var bytes = ByteBuffer.allocate(values.length * type.bytes).order(ByteOrder.LITTLE_ENDIAN);
    for (float value : values) {
      switch (type) {
        case F32 -> bytes.putFloat(value);
        case F16 -> bytes.putShort(Float.floatToFloat16(value));
        case BF16 -> bytes.putShort((short) (Float.floatToIntBits(value) >> 16));
      }
    }
    int[] words = new int[bytes.capacity() / Integer.BYTES];
    bytes.flip().asIntBuffer().get(words);
    return words;
  }
}
