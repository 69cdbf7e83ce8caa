package io.github.ulysses4j.attention.cpu.kernels;

import static io.github.ulysses4j.attention.cpu.kernels.TileSizes.TILE;
import static io.github.ulysses4j.memory.cpu.Panels.GROUP;
import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static io.github.ulysses4j.memory.cpu.Panels.WIDE;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.cpu.WarmKernels;
import io.github.ulysses4j.attention.testing.TestSettings;
import java.util.Arrays;
import java.util.Random;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

class VectorKernelsTest {
  private static final int REGION = (TILE + GROUP) * WIDE + TileSizes.panelSize(256);
  private static final int A = 0;
  private static final int B = REGION;
  private static final int C = 2 * REGION;
  private static final int D = 3 * REGION;
  private static final float[] SPECIAL = {
    Float.NEGATIVE_INFINITY, Float.NaN, 0, -0f, -1e30f, -200, -1e-40f
  };
  private static final int[] WORDS =
      new Random(TestSettings.SEED).ints(2L * PanelKernels.HIGH_HALVES).toArray();

  interface Operation {
    void apply(PanelKernels kernels, float[] w, int rows);
  }

  @BeforeAll
  static void compileVectorKernels() {
    WarmKernels.require();
  }

  static Stream<Named<Operation>> operations() {
    return Stream.of(
        Named.of("multiply", (k, w, n) -> k.multiply(w, C, PANEL, A, B, n, false)),
        Named.of("multiply and add", (k, w, n) -> k.multiply(w, C, WIDE, A, B, 2 * n, true)),
        Named.of("multiplyTransposed", (k, w, n) -> k.multiplyTransposed(w, C, D, A, B, n)),
        Named.of("columnMaxima", (k, w, n) -> k.columnMaxima(w, C, A, n)),
        Named.of("exponentiate", (k, w, n) -> k.exponentiate(w, C, A, n, B, 1.3f)),
        Named.of(
            "softmaxGradient", (k, w, n) -> k.softmaxGradient(w, A, B, C, n, D, D + TILE, 0.4f)),
        Named.of("softcap", (k, w, n) -> k.softcap(w, A, B, n, 0.3f, 7)),
        Named.of("alibi", (k, w, n) -> k.alibi(w, A, n, -0.3f, 0.11f, 5)),
        Named.of("alibi far away", (k, w, n) -> k.alibi(w, A, n, 0.3f, 0.11f, 1e8f)),
        Named.of(
            "dropoutFactors",
            (k, w, n) ->
                k.dropoutFactors(w, A, n, WORDS, PANEL, TileSizes.WIDEST_STRIP, 1 << 22, 1.25f)),
        Named.of("scaleAndAdd", (k, w, n) -> k.scaleAndAdd(w, A, PANEL, 0.3f, B, WIDE, n)),
        Named.of("scaleAndAdd to one row", (k, w, n) -> k.scaleAndAdd(w, A, 0, 1, B, PANEL, n)),
        Named.of("transpose", (k, w, n) -> k.transpose(w, A, B, n, false, 0)),
        Named.of("transpose and add", (k, w, n) -> k.transpose(w, A, B, n, true, 0.3f)),
        Named.of("scaleAndAddPairs", (k, w, n) -> k.scaleAndAddPairs(w, A, 0.3f, B, n)),
        Named.of("hideByFlags", (k, w, n) -> k.hideByFlags(w, A, B, n)),
        Named.of("addScaled", (k, w, n) -> k.addScaled(w, A, B, n, 2 * n, 0.3f)),
        Named.of("divide", (k, w, n) -> k.divide(w, A, 2 * n, 0.3f)),
        Named.of(
            "toPanel",
            (k, w, n) -> {
              k.toPanel(w, C, A, 2 * n);
              Arrays.fill(w, C + 2 * n * PANEL, C + TileSizes.panelSize(2 * n), 0);
            }),
        Named.of(
            "toWide",
            (k, w, n) -> {
              k.toWide(w, A, C, 2 * n, 0.3f);
              Arrays.fill(w, C, C + TileSizes.panelSize(2 * n), 0);
              for (int row = A; row < A + PANEL * WIDE; row += WIDE) {
                Arrays.fill(w, row + 2 * n, row + WIDE, 0);
              }
            }),
        Named.of("scale", (k, w, n) -> k.scale(w, A, B, n)));
  }

  @ParameterizedTest
  @MethodSource("operations")
  void givesTheBitsOfTheScalarKernel(Operation operation) {
    var random = new Random(TestSettings.SEED);
    for (int rows : new int[] {1, 2, 3, 7, 33, TILE - 1, TILE}) {
      for (double specialShare : new double[] {0, 0.01, 0.3}) {
        float[] scalar = new float[4 * REGION];
        for (int i = 0; i < scalar.length; i++) {
          scalar[i] =
              random.nextDouble() < specialShare
                  ? SPECIAL[random.nextInt(SPECIAL.length)]
                  : random.nextFloat(-8, 8);
        }
        float[] vector = scalar.clone();
        operation.apply(new ScalarKernels(), scalar, rows);
        operation.apply(new VectorKernels(), vector, rows);
        int at = Arrays.mismatch(vector, scalar);
        assertThat(at)
            .as(
                () ->
                    "first difference, %s and not %s, with %d rows and seed %d"
                        .formatted(vector[at], scalar[at], rows, TestSettings.SEED))
            .isEqualTo(-1);
      }
    }
  }
}
