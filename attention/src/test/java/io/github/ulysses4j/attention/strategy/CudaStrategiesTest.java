package io.github.ulysses4j.attention.strategy;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F16;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseTensors;
import io.github.ulysses4j.attention.testing.ConfiguredCudaKernel;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.LocalAttentionRunner;
import io.github.ulysses4j.attention.testing.ParallelRun;
import io.github.ulysses4j.attention.testing.SpiedAttention;
import io.github.ulysses4j.attention.testing.StridePattern;
import io.github.ulysses4j.attention.testing.TestSchemes;
import io.github.ulysses4j.attention.testing.TestSettings;
import io.github.ulysses4j.bindings.testing.Emulator;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;

/** The strategies on GPUs, against float64. */
@NeedsGpu
class CudaStrategiesTest {
  static LongStream seeds() {
    return TestSettings.seeds(8);
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void randomCasesMatchTheReference(long seed) {
    checkOnTwoStrategies(AttentionCase.random(seed, 100), seed);
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void randomMasksMatchTheReference(long seed) {
    checkOnTwoStrategies(AttentionCase.random(seed, 100).randomMasks(new Random(seed + 2)), seed);
  }

  private static void checkOnTwoStrategies(AttentionCase spec, long seed) {
    var random = new Random(seed + 1);
    var inputs = new CaseInputs(spec);
    var expected = new ExpectedResults(inputs);
    var strategies = new ArrayList<>(TestSchemes.WITH_EVERY_OPTION);
    Collections.rotate(strategies, (int) (2 * seed % strategies.size()));
    for (Strategy strategy : strategies.subList(0, 2)) {
      var parallel = ParallelRun.random(strategy, random, 5);
      expected.check(parallel.runOnGpus(inputs, LocalAttention::on), parallel);
    }
  }

  static List<Scheme> schemes() {
    return TestSchemes.onGpus(4);
  }

  @ParameterizedTest
  @MethodSource("schemes")
  @NeedsGpu(devices = 4, nccl = true)
  void everyOptionMatchesTheReferenceOverNccl(Scheme scheme) {
    var inputs =
        new CaseInputs(
            AttentionCase.withEveryOption(scheme.strategy() == Strategy.RING ? 141 : 45)
                .withFewHeadsIfUnsplit(scheme)
                .dtype(F16));
    boolean zigzag = scheme.layout(8, 4).chunks(0).size() == 2;
    var parallel = new ParallelRun(scheme, 4, zigzag, StridePattern.CONTIGUOUS);
    new ExpectedResults(inputs)
        .check(parallel.run(inputs, LocalAttention::on, Ranks.of(4).withNccl()), parallel);
  }

  @ParameterizedTest
  @EnumSource(names = {"ULYSSES", "RING"})
  @NeedsGpu(emulator = true)
  void documentsWindowsAndGqaUseThePlainKernels(Strategy strategy) {
    var spec = new AttentionCase(403).heads(4, 2).dims(64, 64).dtype(BF16).causal().window(200, -1);
    var inputs =
        new CaseInputs(
            spec.documents(new long[] {0, 1, 290, 403}).withFewHeadsIfUnsplit(Scheme.of(strategy)));
    long plain = Emulator.counter("launches:backward_plain_bf16_64");
    long general = Emulator.counter("launches:backward_general_bf16_64");
    var parallel = new ParallelRun(strategy, 3, false, StridePattern.TRANSPOSED);
    new ExpectedResults(inputs)
        .check(parallel.runOnGpus(inputs, ConfiguredCudaKernel::ampere), parallel);
    assertThat(Emulator.counter("launches:backward_plain_bf16_64")).isGreaterThan(plain);
    assertThat(Emulator.counter("launches:backward_general_bf16_64")).isEqualTo(general);
  }

  /** Without a causal mask, DistFlashAttn has no helpers whose results would need merging. */
  @ParameterizedTest
  @CsvSource({"RING, 0, true", "USP, 2, true", "DISTFLASH, 0, false"})
  @NeedsGpu(emulator = true)
  void theLibrarysKernelMergesByItselfAndACallersKernelNeedNot(
      Strategy strategy, int ringSize, boolean causal) {
    var spec = new AttentionCase(40).heads(2, 2).dims(16, 16).sinks().dtype(BF16);
    var inputs = new CaseInputs(causal ? spec.causal() : spec);
    var expected = new ExpectedResults(inputs);
    var parallel =
        new ParallelRun(TestSchemes.of(strategy, ringSize, 0), 4, causal, StridePattern.CONTIGUOUS);
    long merges = Emulator.counter("launches:merge_rows");
    expected.check(parallel.runOnGpus(inputs, LocalAttention::on), parallel);
    assertThat(Emulator.counter("launches:merge_rows")).isEqualTo(merges);

    expected.check(
        parallel.runOnGpus(inputs, gpu -> new SpiedAttention(gpu, _ -> {}, _ -> {})), parallel);
    assertThat(Emulator.counter("launches:merge_rows")).isGreaterThan(merges);
  }

  @Test
  void takesSinksAndABlockMaskFromTheHostButNoHostInputs() {
    var inputs = new CaseInputs(AttentionCase.withEveryOption(70).dtype(BF16));
    try (var gpu = CudaDevice.open(0);
        var arena = TensorArena.on(gpu);
        var host = TensorArena.on(Device.cpu())) {
      var here = CaseTensors.of(inputs, StridePattern.CONTIGUOUS, arena);
      var mixed = new CaseTensors(here.q(), here.k(), here.v(), here.dout(), inputs.options(host));
      var runner = new LocalAttentionRunner(LocalAttention.on(gpu), arena);
      new ExpectedResults(inputs)
          .check(runner.run(mixed.call(), mixed, StridePattern.CONTIGUOUS, BF16), "mixed");

      var onHost = CaseTensors.of(inputs, StridePattern.CONTIGUOUS, host);
      assertThatIllegalArgumentException()
          .isThrownBy(() -> runner.run(onHost.call(), onHost, StridePattern.CONTIGUOUS, BF16))
          .withMessageContainingAll("is on cpu", "cuda:0", "Copy it there");
    }
  }

  @Test
  void colaiRefusesAGpu() {
    try (var gpu = CudaDevice.open(0);
        var world = Communicator.alone(gpu)) {
      var colai = SequenceParallelAttention.of(Strategy.COLAI, world);
      var shape = AttentionShape.of(BF16, 1, 2, 8);
      assertThatIllegalArgumentException()
          .isThrownBy(() -> colai.prepare(shape, colai.layout(8), AttentionOptions.causal()))
          .withMessageContainingAll("only on the CPU", "cuda:0", "Use ring");
    }
  }
}
