package io.github.ulysses4j.attention.cuda;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.cuda.HopperFamily.Kind;
import io.github.ulysses4j.attention.cuda.KernelFamily.Pass;
import io.github.ulysses4j.attention.cuda.KernelSettings.Kernels;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseResults;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.LocalAttentionRunner;
import io.github.ulysses4j.attention.testing.StridePattern;
import io.github.ulysses4j.attention.testing.TestSettings;
import io.github.ulysses4j.bindings.testing.Emulator;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.TensorArena;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Runs each Hopper family and tiling on cases that make its pipeline reuse every shared-memory
 * buffer and take every branch. A missing wait then shows as a race.
 */
@Tag("hopper")
@NeedsGpu(hopper = true)
class HopperPipelineTest {
  /** Together these have every layout of shared memory, and every way to divide a tile. */
  private static final List<String> QUICK =
      List.of(
          "hopper_f16_64",
          "hopper_bf16_96",
          "hopper_bf16_128",
          "hopper_f16_192_128",
          "hopper_bf16_192",
          "hopper_bf16_256",
          "hopper_general_bf16_128",
          "hopper_unmasked_bf16_128",
          "hopper_bf16_128_t1",
          "hopper_bf16_128_t2");

  static Stream<HopperFamily> families() {
    String chosen = System.getProperty("ulysses4j.test.families", "");
    List<String> names = chosen.isEmpty() ? QUICK : List.of(chosen.split(","));
    return HopperLaunchCounts.families().stream()
        .filter(each -> names.contains(each.toString()) || (chosen.isEmpty() && TestSettings.LONG));
  }

  private static List<AttentionCase> cases(HopperFamily family) {
    int tile = family.shape(Pass.FORWARD).keys();
    if (family.kind() == Kind.UNMASKED) {
      return List.of(
          new AttentionCase(65).keys(2 * tile).heads(1, 1), // two tiles in all
          new AttentionCase(65).keys(3 * tile).heads(3, 1),
          new AttentionCase(385).keys(140).heads(1, 1));
    }
    return List.of(
        new AttentionCase(9).keys(tile + 1).heads(1, 1).causal(), // two tiles in all
        new AttentionCase(9).keys(tile + 1).heads(3, 1).causal(),
        new AttentionCase(33).keys(800).heads(1, 1).causal(), // many tiles of keys
        new AttentionCase(390).keys(20).heads(1, 1).window(-1, 370), // many tiles of queries
        new AttentionCase(330).keys(40).heads(2, 1).causal(), // tiles of queries with no keys
        new AttentionCase(200).keys(400).heads(1, 1).window(3, 0),
        new AttentionCase(250).heads(1, 1).documents(new long[] {0, 21, 230, 250}),
        new AttentionCase(200).keys(300).heads(1, 1).blocks(100, false));
  }

  @ParameterizedTest
  @MethodSource("families")
  void isRightWhenEveryPipelineBufferIsReused(HopperFamily family) {
    KernelFamily backward =
        family.has(Pass.BACKWARD)
            ? family
            : new HopperFamily(family.dtype(), Kind.PLAIN, family.dims(), 0);
    List<String> kernels =
        List.of(family.kernelName(Pass.FORWARD), backward.kernelName(Pass.BACKWARD));
    try (var device = CudaDevice.open(0);
        var arena = TensorArena.on(device)) {
      // A single thread block takes all the work items in turn, on a real GPU too.
      LocalAttentionRunner runner = runner(device, arena, family, 1);
      for (AttentionCase spec : cases(family)) {
        CaseInputs inputs = inputs(family, spec);
        HopperLaunchCounts.assertLaunches(
            () -> new ExpectedResults(inputs).check(runner.whole(inputs), family),
            kernels.toArray(String[]::new));
      }
    }
    if (Emulator.isActive()) {
      assertThat(kernels).allMatch(kernel -> Emulator.counter("bankConflicts:" + kernel) == 0);
    }
  }

  /**
   * One block adds in the order of the work items. Several blocks must give the same bits. The
   * emulator runs them as far against that order as their waits allow.
   */
  @ParameterizedTest
  @MethodSource("families")
  void isDeterministicWithAnyNumberOfBlocks(HopperFamily family) {
    try (var device = CudaDevice.open(0);
        var arena = TensorArena.on(device)) {
      for (CaseInputs inputs : sumsOfManyTerms(family)) {
        CaseResults inOrder =
            runner(device, arena, family, 1).whole(inputs, StridePattern.CONTIGUOUS, DType.F32);
        new ExpectedResults(inputs).check(inOrder, family);
        runner(device, arena, family, 0)
            .whole(inputs, StridePattern.CONTIGUOUS, DType.F32)
            .assertSameBitsAs(inOrder, inputs.spec);
      }
    }
  }

  /** A sum depends on its order only if it has three terms or more. */
  private static List<CaseInputs> sumsOfManyTerms(HopperFamily family) {
    int strip = family.dim() > 128 ? 64 : 128;
    var ofDq = new AttentionCase(70).keys(4 * strip).heads(1, 1).deterministic();
    // The first blocks take all five heads, and the last block gets no work.
    var ofDk = new AttentionCase(20).keys(40).heads(5, 1).deterministic();
    if (family.kind() == Kind.UNMASKED) {
      // Shorter calls would run on the smaller tiles.
      return List.of(
          inputs(family, ofDq),
          inputs(family, new AttentionCase(70).keys(140).heads(5, 1).deterministic()));
    }
    // A hidden strip must pass the turn on, among three blocks or four.
    var blocks = new AttentionCase(20).keys(6 * strip).heads(1, 1).blocks(strip, false);
    CaseInputs withGaps = inputs(family, blocks.deterministic());
    System.arraycopy(new float[] {1, 1, 0, 1, 0, 1}, 0, withGaps.mask, 0, 6);
    return List.of(inputs(family, ofDq.causal()), inputs(family, ofDk.causal()), withGaps);
  }

  /** No self-test runs, so the counters show the test's calls alone. */
  private static LocalAttentionRunner runner(
      CudaDevice device, TensorArena arena, HopperFamily family, int blocks) {
    var settings = new KernelSettings(Kernels.HOPPER, family.tiling(), 0, blocks, 0, 0);
    return new LocalAttentionRunner(new CudaKernel(device, settings, _ -> true), arena);
  }

  private static CaseInputs inputs(HopperFamily family, AttentionCase spec) {
    if (family.general()) {
      spec.softcap(5).dropout(0.1f);
      spec.alibi = !spec.deterministic; // it would make the distant terms of a sum vanish
    }
    return new CaseInputs(spec.dtype(family.dtype()).dims(family.dim(), family.valueDim() - 8));
  }
}
