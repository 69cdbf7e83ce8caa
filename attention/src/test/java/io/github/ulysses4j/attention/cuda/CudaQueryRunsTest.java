package io.github.ulysses4j.attention.cuda;

import static io.github.ulysses4j.memory.DType.BF16;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseMasks;
import io.github.ulysses4j.attention.testing.ConfiguredCudaKernel;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.LocalAttentionRunner;
import io.github.ulysses4j.attention.testing.StridePattern;
import io.github.ulysses4j.attention.testing.TestSettings;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.TensorArena;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIfSystemProperty;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * The backward pass, with each work item limited to a run of 128 queries. Several items then add to
 * the gradients of the same keys.
 */
@NeedsGpu
class CudaQueryRunsTest {
  static Stream<AttentionCase> plainCases() {
    return Stream.of(
        base().heads(1, 1).causal(),
        base().heads(3, 1).keys(70),
        base().heads(1, 1).keys(420).window(150, 20).dims(128, 120),
        base().heads(1, 1).documents(new long[] {0, 3, 270, 300}));
  }

  static Stream<AttentionCase> otherCases() {
    return Stream.of(
        base().heads(2, 1).keys(150).causal().deterministic(),
        base().heads(1, 1).documents(new long[] {0, 3, 270, 300}).causal().deterministic(),
        base().heads(2, 1).keys(70).dims(24, 16).dropout(0.1f).blocks(48, true));
  }

  /** These have several strips and tiles at any head dim. */
  static Stream<AttentionCase> randomMasks() {
    return TestSettings.seeds(50)
        .mapToObj(
            seed -> {
              var random = new Random(seed);
              var spec = new AttentionCase(random.nextInt(200, 600)).seed(seed).heads(1, 1);
              int dim = List.of(8, 8, 72, 104, 136, 200).get(random.nextInt(6));
              spec.dims(dim, 8)
                  .keys(random.nextBoolean() ? spec.queries : random.nextInt(200, 600));
              spec.randomOptions(random).dtype(BF16).deterministic = random.nextBoolean();
              return spec.randomMasks(random);
            });
  }

  private static AttentionCase base() {
    return new AttentionCase(300).dtype(BF16).dims(64, 64);
  }

  @ParameterizedTest
  @MethodSource({"plainCases", "otherCases", "randomMasks"})
  void amperesKernelsSumTheRuns(AttentionCase spec) {
    check(spec, "ampere", "cuda-sm80");
  }

  @ParameterizedTest
  @MethodSource({"plainCases", "otherCases", "randomMasks"})
  @Tag("hopper")
  @NeedsGpu(hopper = true)
  void hoppersKernelsSumTheRuns(AttentionCase spec) {
    check(spec, "hopper", "cuda-sm90");
  }

  /**
   * As in a ring, each piece has global offsets and part of a GQA group, and accumulates its
   * gradients.
   */
  @Test
  void runsAddUpOverThePiecesOfARing() {
    var inputs = new CaseInputs(base().heads(3, 1).keys(140).window(200, 200));
    try (var device = CudaDevice.open(0);
        var arena = TensorArena.on(device)) {
      var runner =
          new LocalAttentionRunner(
              ConfiguredCudaKernel.with(device, Map.of("queriesPerItem", "128")), arena);
      new ExpectedResults(inputs).check(runner.inPieces(inputs, StridePattern.INSET), "in pieces");
    }
  }

  /** A launch with lists of tiles covers at most 2^20 queries. */
  @Test
  @EnabledIfSystemProperty(named = "ulysses4j.test.long", matches = "true")
  void aMaskOverMoreThanAMillionQueriesTakesSeveralLaunches() {
    var spec = new AttentionCase((1 << 20) + 300).keys(4).heads(1, 1).dims(1, 1).dtype(BF16);
    var inputs = new CaseInputs(spec.with(new CaseMasks().mask(DType.BOOL, "q")));
    Arrays.fill(inputs.masks.mask, Float.NEGATIVE_INFINITY);
    for (int query = spec.queries - 1; query >= 0; query -= 50_000) {
      inputs.masks.mask[query] = 0;
    }
    try (var device = CudaDevice.open(0);
        var arena = TensorArena.on(device)) {
      var runner = new LocalAttentionRunner(ConfiguredCudaKernel.ampere(device), arena);
      new ExpectedResults(inputs).check(runner.whole(inputs), "in two launches");
    }
  }

  private static void check(AttentionCase spec, String kernels, String name) {
    var inputs = new CaseInputs(spec);
    try (var device = CudaDevice.open(0);
        var arena = TensorArena.on(device)) {
      LocalAttention kernel =
          ConfiguredCudaKernel.with(device, Map.of("kernels", kernels, "queriesPerItem", "128"));
      new ExpectedResults(inputs)
          .check(new LocalAttentionRunner(kernel, arena).whole(inputs), kernels);
      assertThat(kernel.name()).isEqualTo(name);
    }
  }
}
