package io.github.ulysses4j.attention.cuda;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F16;
import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.cuda.KernelFamily.Pass;
import io.github.ulysses4j.attention.internal.BackwardItems;
import io.github.ulysses4j.bindings.LibraryUnavailableException;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import org.junit.jupiter.api.Test;

/** Checks the few facts about the kernels that Java states itself against the compiled shapes. */
@NeedsGpu
class LaunchShapeTest {
  @Test
  void backwardWorkItemsAreMadeOfWholeTiles() {
    var sizes = new BackwardItems.Sizes(1, 1, 1, 1, 1);
    long tile =
        BackwardItems.of(BF16, sizes, AttentionOptions.full(), 1).withRunLength(1).runLength();

    assertThat(families().stream().filter(family -> family.has(Pass.BACKWARD)))
        .isNotEmpty()
        .allSatisfy(
            family -> {
              LaunchShape shape = shapeOf(family.fatbin(), family.kernelName(Pass.BACKWARD));
              assertThat(tile % shape.queries()).isZero();
              assertThat(tile).isGreaterThanOrEqualTo(shape.keys());
            });
  }

  @Test
  void everyAmpereKernelFitsTheSharedMemoryOfSm86() {
    assertThat(families().stream().filter(AmpereFamily.class::isInstance))
        .isNotEmpty()
        .allSatisfy(
            family ->
                assertThat(LaunchShape.allIn(family.fatbin()).values())
                    .allMatch(shape -> shape.sharedBytes() <= 99 << 10));
  }

  @Test
  void theTilingSettingReachesEveryCompiledTiling() {
    assertThat(families()).allMatch(family -> family.has(Pass.FORWARD));
    assertThatThrownBy(() -> new HopperFamily(BF16, 128, HopperFamily.TILINGS).has(Pass.FORWARD))
        .isInstanceOf(LibraryUnavailableException.class);
  }

  private static LaunchShape shapeOf(String fatbin, String kernel) {
    return Objects.requireNonNull(LaunchShape.allIn(fatbin).get(kernel), kernel);
  }

  private static List<KernelFamily> families() {
    var families = new ArrayList<KernelFamily>();
    for (int dim : List.of(64, 128, 256)) {
      for (boolean general : List.of(false, true)) {
        families.add(new AmpereFamily(BF16, general, dim));
        families.add(new AmpereFamily(F16, general, dim));
      }
      families.add(new AmpereFamily(F32, true, dim));
      families.add(new HopperFamily(F16, dim, 0));
      for (int tiling = 0; tiling < HopperFamily.TILINGS; tiling++) {
        families.add(new HopperFamily(BF16, dim, tiling));
      }
    }
    return families;
  }
}
