package io.github.ulysses4j.attention;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.github.ulysses4j.attention.testing.TestSettings;
import io.github.ulysses4j.memory.Tensor;
import java.util.Arrays;
import java.util.function.IntPredicate;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Statistical tests of the dropout mask. Each bound is six standard deviations, so that no seed
 * fails by chance.
 */
class DropoutTest {
  private static final int SIDE = 300;
  private static final double DRAWS = SIDE * SIDE;
  private static final long SEED = TestSettings.SEED;

  @ParameterizedTest
  @ValueSource(doubles = {0, 0.01, 0.1, 0.5, 0.9})
  void dropsAtItsRateAndScalesUpTheRest(double rate) {
    AttentionCall call = call(rate, SEED);
    double[] factors =
        IntStream.range(0, SIDE * SIDE)
            .mapToDouble(i -> call.dropoutFactor(0, 0, i / SIDE, i % SIDE))
            .toArray();
    assertThat(Arrays.stream(factors).filter(x -> x == 0).count() / DRAWS)
        .as("seed %d", SEED)
        .isCloseTo(rate, within(6 * Math.sqrt(rate * (1 - rate) / DRAWS)));
    assertThat(Arrays.stream(factors).filter(x -> x != 0).distinct().toArray())
        .containsExactly(new double[] {1 / (1 - rate)}, within(1e-4));
  }

  @ParameterizedTest(name = "seed +{0}, batch row +{1}, head +{2}, query +{3}, key +{4}")
  @CsvSource({
    "1, 0, 0, 0, 0",
    "4294967296, 0, 0, 0, 0",
    "0, 1, 0, 0, 0",
    "0, 0, 1, 0, 0",
    "0, 0, 0, 1, 0",
    "0, 0, 0, 0, 1",
    "0, 0, 0, 1, 1",
    "0, 0, 0, 0, 32",
    "0, 0, 0, 4294967296, 0",
    "0, 0, 0, 0, 4294967296",
    "1, 0, 0, 0, -1",
    "0, 1, -1, 0, 0"
  })
  void masksAreIndependentAcrossEveryCoordinate(
      long seed, long row, int head, long query, long key) {
    AttentionCall one = call(0.5, SEED);
    AttentionCall other = call(0.5, SEED + seed);
    assertHalf(
        i ->
            one.dropoutFactor(0, 1, i / SIDE, 1L + i % SIDE)
                == other.dropoutFactor(row, 1 + head, query + i / SIDE, 1 + key + i % SIDE));
  }

  @Test
  void threeDrawsOfATwoByTwoBlockDoNotPredictTheFourth() {
    AttentionCall call = call(0.5, SEED);
    assertHalf(
        i -> {
          long query = 2L * (i / SIDE);
          long key = 2L * (i % SIDE);
          return (call.dropoutFactor(0, 0, query, key) == call.dropoutFactor(0, 0, query, key + 1))
              == (call.dropoutFactor(0, 0, query + 1, key)
                  == call.dropoutFactor(0, 0, query + 1, key + 1));
        });
  }

  private static void assertHalf(IntPredicate agrees) {
    assertThat(IntStream.range(0, SIDE * SIDE).filter(agrees).count() / DRAWS)
        .as("seed %d", SEED)
        .isCloseTo(0.5, within(6 * Math.sqrt(0.25 / DRAWS)));
  }

  private static AttentionCall call(double rate, long seed) {
    Tensor x = Tensor.wrap(new float[1], 1, 1, 1, 1);
    return AttentionCall.of(x, x, x, AttentionOptions.full().withDropout(rate, seed));
  }
}
