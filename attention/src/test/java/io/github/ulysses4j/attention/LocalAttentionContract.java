package io.github.ulysses4j.attention;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F16;
import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseResults;
import io.github.ulysses4j.attention.testing.CaseTensors;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.LocalAttentionRunner;
import io.github.ulysses4j.attention.testing.StridePattern;
import io.github.ulysses4j.attention.testing.TestSettings;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.Arrays;
import java.util.List;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * What every {@link LocalAttention} must do. Extend it for each implementation. It moves data only
 * with {@code copyFrom} and {@code toFloatArray}, so it runs on any device.
 */
public abstract class LocalAttentionContract {
  private Device device;
  private TensorArena arena;
  private LocalAttention attention;
  private LocalAttentionRunner runner;

  protected LocalAttentionContract() {}

  /** Opens a device for one test, which closes it. */
  protected abstract Device openDevice();

  /** Returns the implementation under test. */
  protected abstract LocalAttention attentionOn(Device device);

  /**
   * Returns the longest length that is tested as a tile edge. It should be at least twice the
   * implementation's longest f32 tile. The long check ignores it, and tests all edges up to 4,096.
   */
  protected int longestTileEdge() {
    return 1024;
  }

  @BeforeEach
  void open() {
    device = openDevice();
    arena = TensorArena.on(device);
    attention = attentionOn(device);
    runner = new LocalAttentionRunner(attention, arena);
  }

  @AfterEach
  void closeWithoutALeak() {
    arena.close();
    long live = device.memory().liveBytes();
    device.close();
    assertThat(live).as("live bytes").isZero();
  }

  static Stream<AttentionCase> eachOption() {
    return Stream.of(F32, BF16, F16)
        .flatMap(
            dtype -> {
              // One head is enough for an option that treats all heads alike.
              Supplier<AttentionCase> base = () -> new AttentionCase(141).heads(1, 1).dtype(dtype);
              return Stream.of(
                  base.get().heads(2, 2),
                  base.get().causal(),
                  base.get().causal().keys(37),
                  base.get().causal().keys(200).alibi(),
                  base.get().window(0, 0),
                  base.get().window(17, 5).keys(90),
                  base.get().window(-1, 3),
                  base.get().window(3, -1),
                  base.get().window(20, 9).causal(),
                  base.get().window(Long.MAX_VALUE, Long.MAX_VALUE),
                  base.get().heads(4, 2).causal(),
                  base.get().heads(3, 1),
                  base.get().scale(0.7f),
                  base.get().softcap(1.5f),
                  base.get().heads(2, 2).alibi(),
                  base.get().heads(2, 2).sinks().causal().keys(100),
                  base.get().heads(2, 2).dropout(0.3f).batch(2),
                  base.get().documents(new long[] {0, 0, 1, 33, 33, 129, 141, 141}).batch(2),
                  base.get()
                      .documents(new long[] {0, 70, 141}, new long[] {0, 5, 128, 141})
                      .batch(2)
                      .causal(),
                  base.get().blocks(1, false),
                  base.get().heads(2, 2).blocks(24, true).keys(100),
                  base.get().heads(2, 2).blocks(64, true).causal(),
                  AttentionCase.withEveryOption(141).dtype(dtype));
            });
  }

  @ParameterizedTest
  @MethodSource("eachOption")
  void matchesTheReferenceWholeAndInMergedPieces(AttentionCase spec) {
    checkWholeAndInPieces(spec);
  }

  static LongStream seeds() {
    return TestSettings.seeds(5);
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void matchesTheReferenceOnRandomCases(long seed) {
    AttentionCase spec = AttentionCase.random(seed, 150);
    checkWholeAndInPieces(seed % 2 == 0 ? spec : spec.deterministic());
  }

  @Test
  void takesEveryHeadDim() {
    for (int dim = 1; dim <= 256; dim++) {
      DType dtype = List.of(F32, BF16, F16).get(dim % 3);
      check(new AttentionCase(9).keys(11).heads(1, 1).dims(dim, 257 - dim).dtype(dtype));
    }
    check(new AttentionCase(130).heads(1, 1).dims(256, 256).causal());
  }

  @Test
  void takesLengthsOnAndAroundATileEdge() {
    IntStream.of(1, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096)
        .filter(edge -> TestSettings.LONG || edge <= longestTileEdge())
        .forEach(this::checkLengthsAround);
  }

  private void checkLengthsAround(int edge) {
    for (int length = edge - 1; length <= edge + 1; length++) {
      check(new AttentionCase(length).keys(19).heads(4, 1).dims(3, 2));
      check(new AttentionCase(19).keys(length).heads(1, 1).dims(3, 2).causal());
      if (edge <= 512) {
        check(new AttentionCase(length).heads(1, 1).dims(3, 2).causal());
      }
    }
  }

  @ParameterizedTest
  @ValueSource(longs = {1, 127, (1L << 31) - 20, 1L << 40})
  void masksAndBiasesTheSameAtLargePositions(long offset) {
    var inputs = new CaseInputs(new AttentionCase(70).causal().window(30, -1).alibi());
    var tensors = CaseTensors.of(inputs, StridePattern.CONTIGUOUS, arena);
    AttentionCall call =
        tensors.call().withQueries(offset, offset + 99).withKeys(offset, offset + 99);
    new ExpectedResults(inputs)
        .check(runner.run(call, tensors, StridePattern.CONTIGUOUS, F32), offset);
  }

  @ParameterizedTest
  @EnumSource(names = {"F32", "BF16", "F16"})
  void givesTheSameBitsForAnyStrides(DType dtype) {
    var inputs = new CaseInputs(AttentionCase.withEveryOption(50).dtype(dtype).deterministic());
    CaseResults contiguous = runner.whole(inputs);
    for (StridePattern strides : List.of(StridePattern.TRANSPOSED, StridePattern.PADDED)) {
      runner
          .whole(inputs, strides, dtype)
          .assertSameBitsAs(contiguous, strides + "; " + inputs.spec);
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"F32", "BF16", "F16"})
  void readsViewsOfOnePackedProjection(DType dtype) {
    var inputs = new CaseInputs(new AttentionCase(45).batch(2).heads(4, 2).causal().dtype(dtype));
    var apart = CaseTensors.of(inputs, StridePattern.CONTIGUOUS, arena);
    Tensor qkv = arena.allocate(dtype, 2, 45, 4 + 2 + 2, 8);
    var packed =
        new CaseTensors(
            qkv.slice(2, 0, 4).copyFrom(apart.q()),
            qkv.slice(2, 4, 2).copyFrom(apart.k()),
            qkv.slice(2, 6, 2).copyFrom(apart.v()),
            apart.dout(),
            apart.options());
    new ExpectedResults(inputs)
        .check(runner.run(packed.call(), packed, StridePattern.CONTIGUOUS, dtype), "packed");
  }

  @ParameterizedTest
  @EnumSource(names = {"BF16", "F16"})
  void keepsF32ResultsOf16BitInputsUnrounded(DType dtype) {
    var inputs = new CaseInputs(new AttentionCase(40).dtype(dtype));
    CaseResults results = runner.whole(inputs, StridePattern.CONTIGUOUS, F32);
    new ExpectedResults(inputs).check(results, "f32 results");
    for (double[] values : List.of(results.out, results.dq, results.dk, results.dv)) {
      assertThat(Arrays.stream(values).filter(x -> CaseInputs.round(dtype, x) == x).count())
          .as("values that fit 16 bits; %s", inputs.spec)
          .isLessThan(values.length / 10);
    }
  }

  static Stream<AttentionCase> emptyCalls() {
    return Stream.of(
        new AttentionCase(0),
        new AttentionCase(0).keys(5).dtype(BF16),
        new AttentionCase(5).keys(0).dtype(F16),
        new AttentionCase(5).keys(0).sinks(),
        new AttentionCase(5).batch(0).sinks(),
        new AttentionCase(0).documents(new long[] {0}).blocks(4, true));
  }

  @ParameterizedTest
  @MethodSource("emptyCalls")
  void writesEveryResultOfAnEmptyCall(AttentionCase spec) {
    checkWholeAndInPieces(spec);
  }

  @Test
  void givesExactZerosToRowsThatSeeNoKey() {
    CaseResults results =
        runner.whole(new CaseInputs(new AttentionCase(40).keys(3).heads(1, 1).causal()));
    assertThat(Arrays.stream(results.out, 0, 37 * 8)).allMatch(x -> x == 0);
    assertThat(Arrays.stream(results.dq, 0, 37 * 8)).allMatch(x -> x == 0);
    assertThat(Arrays.copyOf(results.lse, 37)).containsOnly(Double.NEGATIVE_INFINITY);
  }

  @ParameterizedTest
  @CsvSource({
    "1, 2, F32",
    "5, 37, F32",
    "32, 128, F32",
    "100, 149, F32",
    "1, 2, BF16",
    "5, 37, F16",
    "32, 128, BF16",
    "100, 149, BF16"
  })
  void keepsNanWithinItsDocument(int start, int end, DType dtype) {
    var spec = new AttentionCase(150).heads(1, 1).documents(new long[] {0, start, end, 150});
    var inputs = new CaseInputs(spec.dtype(dtype).deterministic());
    CaseResults clean = runner.whole(inputs);
    for (float[] values : List.of(inputs.q, inputs.k, inputs.v, inputs.dout)) {
      Arrays.fill(values, start * 8, end * 8, Float.NaN);
    }
    CaseResults poisoned = runner.whole(inputs);
    for (CaseResults results : List.of(clean, poisoned)) {
      for (double[] values :
          List.of(results.out, results.lse, results.dq, results.dk, results.dv)) {
        int width = values.length / 150;
        Arrays.fill(values, start * width, end * width, 0);
      }
    }
    poisoned.assertSameBitsAs(clean, inputs.spec);
  }

  static Stream<AttentionCase> extremes() {
    Supplier<AttentionCase> base = () -> new AttentionCase(140).heads(1, 1).causal();
    return Stream.of(
        base.get().scale(0),
        base.get().scale(0).softcap(2),
        base.get().scale(-0.5f),
        base.get().scale(-0.5f).softcap(2).alibi(),
        base.get().scale(1e-35f),
        base.get().softcap(1e-15f),
        base.get().softcap(1e-3f),
        base.get().softcap(1e4f),
        base.get().softcap(1e15f),
        base.get().amplitude(30),
        base.get().amplitude(30).sinks(),
        base.get().amplitude(30).softcap(50),
        base.get().amplitude(30).dtype(BF16),
        base.get().amplitude(200).dtype(F16),
        base.get().dropout(0.99f));
  }

  @ParameterizedTest
  @MethodSource("extremes")
  void staysAccurateAtExtremeScalesCapsAndLogits(AttentionCase spec) {
    checkWholeAndInPieces(spec);
  }

  @ParameterizedTest
  @ValueSource(floats = {-1e30f, 1e30f, -1e10f, 1e10f})
  void averagesTheValuesOfEqualHugeLogits(float key) {
    var inputs = CaseInputs.ramp(new AttentionCase(1).heads(1, 1).dims(1, 1).scale(0.3f).keys(201));
    inputs.q[0] = 1;
    Arrays.fill(inputs.k, key);
    CaseResults results = runner.whole(inputs);
    assertThat(results.out[0]).isCloseTo(100, within(1e-3));
    assertThat(results.lse[0]).isCloseTo(0.3 * key, withinPercentage(1e-4));
  }

  @Test
  void takesSinksFromMinusInfinityToDominant() {
    var inputs = new CaseInputs(new AttentionCase(20).heads(3, 1).sinks());
    System.arraycopy(new float[] {Float.NEGATIVE_INFINITY, -200, 200}, 0, inputs.sinks, 0, 3);
    new ExpectedResults(inputs).check(runner.whole(inputs), Arrays.toString(inputs.sinks));
  }

  private void check(AttentionCase spec) {
    var inputs = new CaseInputs(spec);
    new ExpectedResults(inputs).check(runner.whole(inputs), attention.name());
  }

  /**
   * Running in pieces tests global offsets, merging and accumulation, and that NaN outside a shard
   * does not reach the results.
   */
  private void checkWholeAndInPieces(AttentionCase spec) {
    var inputs = new CaseInputs(spec);
    var expected = new ExpectedResults(inputs);
    expected.check(runner.whole(inputs), attention.name());
    expected.check(runner.inPieces(inputs, StridePattern.PADDED), attention.name() + " in pieces");
  }
}
