package io.github.ulysses4j.memory;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F16;
import static io.github.ulysses4j.memory.DType.F32;
import static io.github.ulysses4j.memory.DType.F64;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import java.util.Arrays;
import java.util.Random;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The part of {@link DeviceContract} about {@link Matmul}. Small whole numbers keep sums exact. */
abstract class MatmulCases {
  private final Supplier<TensorArena> arenas;
  private final Random random = new Random(20170612);

  MatmulCases(Supplier<TensorArena> arenas) {
    this.arenas = arenas;
  }

  @ParameterizedTest
  @CsvSource({"F32,F32", "BF16,BF16", "BF16,F32", "F16,F16", "F16,F32"})
  void multipliesViewsOfAnyStrides(DType factors, DType result) {
    for (int round = 0; round < 40; round++) {
      long[] sizes = random.longs(4, round % 8 == 0 ? 0 : 1, 6).toArray();
      check(factors, result, sizes[0], sizes[1], sizes[2], sizes[3]);
    }
  }

  @Test
  void multipliesAcrossTileEdges() {
    check(BF16, F32, 2, 130, 257, 129);
  }

  @Test
  void doesNotReadTheResultWhenBetaIsZero() {
    TensorArena arena = arenas.get();
    Tensor a = arena.copyOf(Tensor.wrap(new float[] {1, 2, 3, 4, 5, 6}, 2, 3));
    Tensor c = arena.allocate(F32, 2, 2).fill(Double.NaN);
    assertThat(Matmul.multiply(c, a, a.transpose(0, 1)).toFloatArray())
        .containsExactly(14, 32, 32, 77);
  }

  @ParameterizedTest
  @CsvSource({"0,NaN,0", "1,3,3", "-0.5,3,-1.5"})
  void aProductWithNoTermsLeavesBetaTimesTheResult(float beta, float before, float after) {
    TensorArena arena = arenas.get();
    Tensor c = arena.allocate(F32, 2, 3, 5).fill(before);
    Matmul.multiply(c, arena.allocate(BF16, 2, 3, 0), arena.allocate(BF16, 2, 0, 5), 2, beta);
    assertThat(c.toFloatArray()).containsOnly(after);
  }

  @Test
  void keepsEveryBitOfF32Factors() {
    TensorArena arena = arenas.get();
    Tensor a = arena.allocate(F32, 64, 64).fill(0);
    a.select(1, 0).fill(1 + 0x1p-23);
    Tensor c = Matmul.multiply(arena.allocate(F32, 64, 64), a, arena.allocate(F32, 64, 64).fill(1));
    assertThat(c.toFloatArray()).containsOnly(1 + 0x1p-23f);
  }

  @Test
  void refusesOperandsThatDoNotMatch() {
    TensorArena arena = arenas.get();
    Tensor a = arena.allocate(F32, 2, 2);
    assertRefused(arena.allocate(F32, 2, 3), a, a, "f32[2, 3]: the shapes must be");
    assertRefused(arena.allocate(F32, 2), a, a, "the shapes must be");
    assertRefused(arena.allocate(F32, 3, 2, 2), a.unsqueeze(0), a, "the shapes must be");
    assertRefused(arena.allocate(F16, 2, 2), a, a, "Convert them first");
    assertRefused(arena.allocate(F32, 2, 2), a, arena.allocate(F64, 2, 2), "Convert them first");
    assertRefused(a, a, a, "shares memory");
  }

  private static void assertRefused(Tensor c, Tensor a, Tensor b, String words) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Matmul.multiply(c, a, b))
        .withMessageContaining(words);
  }

  private void check(DType factors, DType result, long batch, long m, long k, long n) {
    boolean shared = random.nextBoolean();
    Tensor a = randomView(factors, batch, m, k);
    Tensor b = shared ? randomView(factors, k, n) : randomView(factors, batch, k, n);
    Tensor c = randomView(result, batch, m, n);
    float beta = random.nextInt(3) - 1;
    float[] left = a.toFloatArray();
    float[] right = b.toFloatArray();
    float[] expected = c.toFloatArray();
    for (int at = 0; at < expected.length; at++) {
      long row = at / n;
      long rightStart = (shared ? 0 : row / m * k * n) + at % n;
      expected[at] *= beta;
      for (int i = 0; i < k; i++) {
        expected[at] += 2 * left[(int) (row * k + i)] * right[(int) (rightStart + i * n)];
      }
    }
    float[] found = Matmul.multiply(c, a, b, 2, beta).toFloatArray();
    for (int at = 0; at < expected.length; at++) {
      found[at] += 0; // makes -0 equal 0
      expected[at] += 0;
    }
    assertThat(Arrays.mismatch(found, expected)).as("%s by %s", a, b).isEqualTo(-1);
  }

  private Tensor randomView(DType dtype, long... shape) {
    var view = StridedView.random(random, shape);
    float[] values = new float[view.parentCount()];
    for (int i = 0; i < values.length; i++) {
      values[i] = random.nextInt(-3, 4);
    }
    Tensor flat = arenas.get().allocate(dtype, values.length);
    return view.of(flat.copyFrom(Tensor.wrap(values, values.length)));
  }
}
