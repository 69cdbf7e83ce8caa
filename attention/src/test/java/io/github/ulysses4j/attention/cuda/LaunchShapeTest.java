package io.github.ulysses4j.attention.cuda;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F16;
import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.cuda.KernelFamily.Pass;
import io.github.ulysses4j.attention.internal.BackwardItems;
import io.github.ulysses4j.attention.shape.Checks;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.DType;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

/** Checks the few facts about the kernels that Java states itself against the compiled shapes. */
@NeedsGpu
class LaunchShapeTest {
  @Test
  void noBackwardTileIsLargerThanWorkItemsAssume() {
    var sizes = new BackwardItems.Sizes(1, 1, 1, 1, 1);
    long tile =
        BackwardItems.of(BF16, sizes, AttentionOptions.full(), 1).withRunLength(1).runLength();

    assertThat(families().stream().filter(family -> family.has(Pass.BACKWARD)))
        .isNotEmpty()
        .allSatisfy(
            family -> {
              assertThat(family.shape(Pass.BACKWARD).queries()).isLessThanOrEqualTo((int) tile);
              assertThat(family.shape(Pass.BACKWARD).keys()).isLessThanOrEqualTo((int) tile);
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
  void everyFamilyIsInTheJar() {
    assertThat(families()).allMatch(family -> family.has(Pass.FORWARD));
  }

  private static List<KernelFamily> families() {
    var families = new ArrayList<KernelFamily>();
    for (int dim : List.of(64, 128, 256)) {
      for (boolean general : List.of(false, true)) {
        families.add(new AmpereFamily(BF16, general, dim));
        families.add(new AmpereFamily(F16, general, dim));
      }
      families.add(new AmpereFamily(F32, true, dim));
    }
    for (DType dtype : List.of(BF16, F16, F32)) {
      families.add(new AmpereFamily(dtype, true, Checks.MAX_DIM));
    }
    families.addAll(List.of(new HopperWideFamily(BF16), new HopperWideFamily(F16)));
    families.addAll(HopperLaunchCounts.families());
    return families;
  }
}
