package io.github.ulysses4j.attention.cuda;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F16;
import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseResults;
import io.github.ulysses4j.attention.testing.CaseTensors;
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
import java.util.function.Supplier;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * The Hopper kernels against float64. Every case also checks that no Ampere kernel ran in their
 * place.
 */
@Tag("hopper")
@NeedsGpu(hopper = true)
class HopperPropertiesTest {
  private static final List<StridePattern> ALIGNED =
      List.of(
          StridePattern.CONTIGUOUS,
          StridePattern.TRANSPOSED,
          StridePattern.TOKENS_FIRST,
          StridePattern.INSET);

  private CudaDevice device;
  private TensorArena arena;

  @BeforeEach
  void open() {
    device = CudaDevice.open(0);
    arena = TensorArena.on(device);
  }

  @AfterEach
  void close() {
    arena.close();
    device.close();
  }

  static Stream<AttentionCase> eachOption() {
    Supplier<AttentionCase> base = () -> new AttentionCase(205).heads(1, 1).dtype(BF16);
    return Stream.of(
        base.get().dims(64, 64).causal(),
        base.get().dims(128, 128).causal().keys(300).dtype(F16),
        base.get().dims(72, 40).window(17, 5).keys(90),
        base.get().dims(24, 96).window(-1, 3),
        base.get().window(Long.MAX_VALUE, Long.MAX_VALUE).scale(0.7f),
        base.get().heads(4, 2).causal().sinks().keys(100),
        base.get().dims(32, 32).documents(new long[] {0, 0, 1, 33, 33, 129, 205, 205}).causal(),
        base.get().documents(new long[] {0, 70, 205}, new long[] {0, 5, 128, 205}).batch(2),
        base.get().causal().amplitude(30),
        base.get().dims(32, 32).amplitude(200).dtype(F16).keys(256),
        base.get().dims(96, 96).causal().softcap(30),
        base.get().dims(64, 64).softcap(0.5f).keys(140),
        base.get().dims(128, 128).heads(2, 1).alibi().window(90, 9).dtype(F16),
        base.get().dims(32, 32).heads(2, 2).dropout(0.3f).causal(),
        base.get().scale(-0.4f).causal(),
        base.get().scale(0).softcap(2),
        base.get().heads(2, 1).blocks(1, true),
        base.get().dims(80, 80).blocks(64, false).keys(520),
        base.get().dims(192, 128).causal().heads(2, 1).deterministic(),
        base.get().dims(136, 192).window(70, 0).sinks(),
        base.get().dims(256, 256).causal().softcap(4).keys(100).dtype(F16),
        base.get().dims(128, 128).keys(330).amplitude(30));
  }

  @ParameterizedTest
  @MethodSource("eachOption")
  void matchesTheReferenceWholeAndInPieces(AttentionCase spec) {
    checkWholeAndInPieces(spec, StridePattern.CONTIGUOUS, spec.dtype);
  }

  static LongStream seeds() {
    // With this seed, the rounding errors in dsinks nearly cancel in both plain implementations.
    return LongStream.concat(TestSettings.seeds(16), LongStream.of(-3454052985578051847L));
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void matchesTheReferenceOnRandomCases(long seed) {
    var random = new Random(seed);
    var spec = new AttentionCase(random.nextInt(1, 330)).seed(seed);
    int kvHeads = random.nextInt(1, 3);
    spec.batch(random.nextInt(1, 3)).heads(kvHeads * random.nextInt(1, 3), kvHeads);
    int widest = List.of(64, 64, 96, 128, 128, 192, 256).get(random.nextInt(7));
    spec.dims(random.nextBoolean() ? widest : dimUpTo(widest, random), dimUpTo(widest, random));
    if (random.nextInt(3) == 0) {
      spec.keys(random.nextInt(1, 400));
    }
    spec.randomOptions(random).dtype(random.nextBoolean() ? BF16 : F16);
    spec.deterministic = random.nextInt(3) == 0;
    checkWholeAndInPieces(
        spec, ALIGNED.get(random.nextInt(ALIGNED.size())), random.nextBoolean() ? F32 : spec.dtype);
  }

  private static int dimUpTo(int widest, Random random) {
    return 8 * random.nextInt(1, widest / 8 + 1);
  }

  static List<StridePattern> aligned() {
    return ALIGNED;
  }

  @ParameterizedTest
  @MethodSource("aligned")
  void takesStridedViews(StridePattern strides) {
    var inputs = new CaseInputs(new AttentionCase(40).batch(2).heads(4, 2).dims(64, 48).dtype(F16));
    new ExpectedResults(inputs).check(run(inputs, strides, F32), strides);
  }

  @ParameterizedTest
  @ValueSource(ints = {16, 128, 192, 256})
  void takesLengthsOnAndAroundATileEdge(int edge) {
    for (int length = edge - 1; length <= edge + 1; length++) {
      var spec = new AttentionCase(length).heads(1, 1).dims(32, edge == 128 ? 72 : 8).causal();
      var inputs = new CaseInputs(spec.dtype(BF16));
      new ExpectedResults(inputs).check(run(inputs, StridePattern.INSET, BF16), length);
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"0", "1", "7"})
  void takesMoreStripsThanTheGpuHasMultiprocessors(String stripsPerBlock) {
    int heads = device.gpu().multiprocessors() / 2 + 3;
    var spec = new AttentionCase(20).heads(heads, heads).documents(new long[] {0, 3, 20}).causal();
    var inputs = new CaseInputs(spec.dtype(BF16));
    LocalAttention kernel =
        ConfiguredCudaKernel.with(
            device, Map.of("kernels", "hopper", "stripsPerBlock", stripsPerBlock));
    new ExpectedResults(inputs)
        .check(new LocalAttentionRunner(kernel, arena).whole(inputs), stripsPerBlock);
  }

  @ParameterizedTest
  @ValueSource(longs = {127, (1L << 31) - 20, 1L << 40})
  void masksTheSameAtLargePositions(long offset) {
    var inputs = new CaseInputs(new AttentionCase(140).heads(1, 1).window(30, 0).dtype(BF16));
    var tensors = CaseTensors.of(inputs, StridePattern.CONTIGUOUS, arena);
    AttentionCall call =
        tensors.call().withQueries(offset, offset + 999).withKeys(offset, offset + 999);
    var runner = new LocalAttentionRunner(ConfiguredCudaKernel.hopper(device), arena);
    new ExpectedResults(inputs)
        .check(runner.run(call, tensors, StridePattern.CONTIGUOUS, F32), offset);
  }

  @ParameterizedTest
  @CsvSource({
    "1, 2, 64",
    "5, 37, 128",
    "32, 160, 64",
    "140, 259, 128",
    "100, 149, 256",
    "70, 200, 96",
    "3, 131, 192"
  })
  void keepsNanWithinItsDocument(int start, int end, int dim) {
    var spec = new AttentionCase(260).heads(1, 1).documents(new long[] {0, start, end, 260});
    var inputs = new CaseInputs(spec.dims(dim, dim).dtype(BF16));
    var expected = new ExpectedResults(inputs);
    CaseResults clean = run(inputs, StridePattern.CONTIGUOUS, BF16);
    for (float[] values : List.of(inputs.q, inputs.k, inputs.v, inputs.dout)) {
      Arrays.fill(values, start * dim, end * dim, Float.NaN);
    }
    CaseResults poisoned = run(inputs, StridePattern.CONTIGUOUS, BF16);
    assertThat(poisoned.out[start * dim]).isNaN();
    for (int i = 0; i < clean.all().size(); i++) {
      int width = clean.all().get(i).length / 260;
      System.arraycopy(
          clean.all().get(i),
          start * width,
          poisoned.all().get(i),
          start * width,
          (end - start) * width);
    }
    expected.check(poisoned, "beside NaN");
  }

  @ParameterizedTest
  @ValueSource(floats = {-1e30f, 1e30f, 1e10f, 500, 700})
  void averagesTheValuesOfEqualHugeLogits(float key) {
    var spec = new AttentionCase(128).keys(256).heads(1, 1).scale(0.3f).dtype(BF16);
    var inputs = CaseInputs.ramp(spec);
    Arrays.fill(inputs.q, 0.125f);
    Arrays.fill(inputs.k, key);
    CaseResults results = run(inputs, StridePattern.CONTIGUOUS, F32);
    assertThat(results.out[0]).isCloseTo(127.5, within(1e-2));
    assertThat(results.lse[0])
        .isCloseTo(0.3 * CaseInputs.round(BF16, key) + Math.log(256), withinPercentage(1e-4));
    assertThat(Arrays.stream(results.dv)).allMatch(Double::isFinite);
  }

  private CaseResults run(CaseInputs inputs, StridePattern strides, DType resultType) {
    LocalAttention kernel = LocalAttention.on(device);
    CaseResults results =
        new LocalAttentionRunner(kernel, arena).whole(inputs, strides, resultType);
    assertThat(kernel.name()).as("%s", inputs.spec).isEqualTo("cuda-sm90");
    return results;
  }

  /**
   * As in a ring, the pieces have global offsets and accumulate their gradients. NaN surrounds
   * them.
   */
  private void checkWholeAndInPieces(AttentionCase spec, StridePattern strides, DType resultType) {
    var inputs = new CaseInputs(spec);
    var expected = new ExpectedResults(inputs);
    expected.check(run(inputs, strides, resultType), strides);
    LocalAttention kernel = LocalAttention.on(device);
    expected.check(
        new LocalAttentionRunner(kernel, arena).inPieces(inputs, StridePattern.INSET), "in pieces");
    assertThat(kernel.name()).as("%s", spec).isEqualTo("cuda-sm90");
  }
}
