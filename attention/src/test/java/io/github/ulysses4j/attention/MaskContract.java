package io.github.ulysses4j.attention;

import static io.github.ulysses4j.attention.testing.CaseMasks.KeyMaskKind.EDGES;
import static io.github.ulysses4j.attention.testing.CaseMasks.KeyMaskKind.HOLES;
import static io.github.ulysses4j.attention.testing.CaseMasks.PadKind.LEADING;
import static io.github.ulysses4j.attention.testing.CaseMasks.PadKind.LEFT;
import static io.github.ulysses4j.attention.testing.CaseMasks.PadKind.RIGHT;
import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.BOOL;
import static io.github.ulysses4j.memory.DType.F16;
import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseMasks;
import io.github.ulysses4j.attention.testing.CaseMasks.Pad;
import io.github.ulysses4j.attention.testing.CaseMasks.RangeKind;
import io.github.ulysses4j.attention.testing.CaseResults;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.LocalAttentionRunner;
import io.github.ulysses4j.attention.testing.StridePattern;
import io.github.ulysses4j.attention.testing.TestSettings;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.TensorArena;
import java.util.Arrays;
import java.util.Random;
import java.util.function.Supplier;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * What every {@link LocalAttention} must do with padding, key ranges, dense masks and a bias. All
 * padding of every case holds NaN. Extend it beside {@link LocalAttentionContract}.
 */
public abstract class MaskContract {
  private Device device;
  private TensorArena arena;
  private LocalAttentionRunner runner;

  protected MaskContract() {}

  /** Opens a device for one test, which closes it. */
  protected abstract Device openDevice();

  /** Returns the implementation under test. */
  protected abstract LocalAttention attentionOn(Device device);

  /** Changes a case so that it reaches the kernels under test, for example in its type. */
  protected AttentionCase adapt(AttentionCase spec) {
    return spec;
  }

  @BeforeEach
  void open() {
    device = openDevice();
    arena = TensorArena.on(device);
    runner = new LocalAttentionRunner(attentionOn(device), arena);
  }

  @AfterEach
  void closeWithoutALeak() {
    arena.close();
    long live = device.memory().liveBytes();
    device.close();
    assertThat(live).as("live bytes").isZero();
  }

  static Stream<AttentionCase> eachMask() {
    Supplier<AttentionCase> one = () -> new AttentionCase(290).heads(1, 1).dtype(BF16);
    Supplier<AttentionCase> two = () -> new AttentionCase(141).heads(2, 1).batch(2);
    long[] queryEdges = {0, 40, 40, 170, 200, 290};
    long[] keyEdges = {0, 140, 150, 180, 180, 200};
    return Stream.of(
        two.get().with(masks().padding(RIGHT, 141, 17)).causal().dtype(F16),
        two.get().with(masks().padding(LEFT, 0, 130)).sinks(),
        two.get().with(masks().padding(LEADING, 190, 3)).keys(200).causal().dtype(BF16),
        two.get()
            .with(masks().padding(new Pad(LEFT, 30, 141), new Pad(RIGHT, 139, 50)))
            .causal()
            .alibi()
            .dtype(BF16),
        one.get().keys(200).with(masks().documents(queryEdges, keyEdges)).causal(),
        one.get().keys(200).with(masks().documents(queryEdges, keyEdges)).window(9, 4).alibi(),
        two.get().with(masks().keyMask(EDGES)).causal().dtype(BF16),
        one.get().with(masks().keyMask(HOLES)),
        two.get().with(masks().keyMask(HOLES)).window(2, 0).sinks(),
        one.get().with(masks().ranges(RangeKind.ONE_LISTED)),
        one.get().with(masks().ranges(RangeKind.TWO_LISTED)).dtype(F16).deterministic(),
        two.get().with(masks().ranges(RangeKind.SCATTERED, new long[2][0])),
        one.get().with(masks().ranges(RangeKind.PREFIX_LM, new long[] {150})),
        one.get().with(masks().ranges(RangeKind.SPANS, new long[] {3, 9, 100, 270})),
        one.get().with(masks().ranges(RangeKind.CHUNKS, new long[] {100})).causal(),
        one.get()
            .with(masks().ranges(RangeKind.SHARED_PREFIX, new long[] {0, 20, 260, 290}))
            .causal(),
        one.get().with(masks().ranges(RangeKind.FIRST_AND_WINDOW, new long[] {4, 20})).causal(),
        one.get().with(masks().mask(BOOL, "qk")),
        two.get().with(masks().mask(BOOL, "bk")).dtype(F16),
        two.get().with(masks().mask(F32, "bhqk").bias(BF16, "hqk")).softcap(2),
        two.get().with(masks().trainableBias(BF16, "hqk")).dtype(BF16),
        two.get().with(masks().trainableBias(F32, "bhqk")).causal().softcap(2).dropout(0.2f),
        two.get().with(masks().trainableBias(F16, "bk")).dtype(F16).deterministic(),
        two.get().with(masks().dlse()).causal().keys(100).dtype(BF16),
        two.get().with(masks().dlse()).sinks());
  }

  private static CaseMasks masks() {
    return new CaseMasks();
  }

  @ParameterizedTest
  @MethodSource("eachMask")
  void matchesTheReferenceWholeAndInMergedPieces(AttentionCase spec) {
    var inputs = new CaseInputs(adapt(spec));
    var expected = new ExpectedResults(inputs);
    expected.check(runner.whole(inputs), "whole");
    expected.check(runner.inPieces(inputs, StridePattern.INSET), "in pieces");
  }

  @Test
  void keepsNanInTheLseGradientOfPaddingFromTheSinks() {
    var spec =
        new AttentionCase(20)
            .heads(1, 1)
            .sinks()
            .deterministic()
            .with(masks().padding(RIGHT, 12).dlse());
    var inputs = new CaseInputs(adapt(spec));
    Arrays.fill(inputs.masks.dlse, 12, 20, 0);
    CaseResults clean = runner.whole(inputs);
    Arrays.fill(inputs.masks.dlse, 12, 20, Float.NaN);
    CaseResults poisoned = runner.whole(inputs);
    assertThat(Arrays.stream(poisoned.dsinks)).allMatch(Double::isFinite);
    poisoned.assertSameBitsAs(clean, spec);
  }

  static LongStream seeds() {
    return TestSettings.seeds(5);
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void matchesTheReferenceOnRandomMasksAndOptions(long seed) {
    AttentionCase spec = AttentionCase.random(seed, 150).randomMasks(new Random(seed + 2));
    matchesTheReferenceWholeAndInMergedPieces(seed % 2 == 0 ? spec : spec.deterministic());
  }

  /** {@code transformers} hides a pair by adding the lowest float, and may hide a whole row so. */
  @ParameterizedTest
  @EnumSource(names = {"F32", "BF16"})
  void takesTheLowestFloatAsAMask(DType dtype) {
    var spec = new AttentionCase(141).heads(1, 1).dtype(dtype).with(masks().mask(F32, "qk"));
    var inputs = new CaseInputs(adapt(spec));
    float[] mask = inputs.masks.mask;
    for (int query = 0; query < 141; query++) {
      mask[query * 141 + query] = 0;
    }
    var expected = new ExpectedResults(inputs);
    for (int i = 0; i < mask.length; i++) {
      mask[i] = Math.max(mask[i], -Float.MAX_VALUE);
    }
    expected.check(runner.whole(inputs), "lowest float");

    Arrays.fill(mask, 0, 141, -Float.MAX_VALUE);
    CaseResults results = runner.whole(inputs);
    assertThat(results.all().stream().flatMapToDouble(Arrays::stream)).allMatch(Double::isFinite);
  }
}
