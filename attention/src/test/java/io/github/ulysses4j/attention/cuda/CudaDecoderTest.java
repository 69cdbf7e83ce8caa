package io.github.ulysses4j.attention.cuda;

import static io.github.ulysses4j.attention.cuda.DecodeRun.count;
import static io.github.ulysses4j.attention.testing.CaseMasks.PadKind.LEADING;
import static io.github.ulysses4j.attention.testing.CaseMasks.PadKind.RIGHT;
import static io.github.ulysses4j.attention.testing.StridePattern.CONTIGUOUS;
import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.KvCache;
import io.github.ulysses4j.attention.KvCacheOptions;
import io.github.ulysses4j.attention.KvPages;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.Padding;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.attention.internal.PageIndex;
import io.github.ulysses4j.attention.internal.RowSegments;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseMasks;
import io.github.ulysses4j.attention.testing.CaseMasks.KeyMaskKind;
import io.github.ulysses4j.attention.testing.CaseMasks.Pad;
import io.github.ulysses4j.attention.testing.CaseMasks.RangeKind;
import io.github.ulysses4j.attention.testing.CaseTensors;
import io.github.ulysses4j.attention.testing.ConfiguredCudaKernel;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.LocalAttentionRunner;
import io.github.ulysses4j.attention.testing.StridePattern;
import io.github.ulysses4j.attention.testing.TestSettings;
import io.github.ulysses4j.bindings.testing.Emulator;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.MemoryPool;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.LongStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/** The decode kernels' results, and which calls run on them. */
@NeedsGpu
class CudaDecoderTest {
  private final CudaDevice gpu = CudaDevice.open(0);
  private final TensorArena arena = TensorArena.on(gpu);

  @AfterEach
  void close() {
    arena.close();
    gpu.close();
  }

  static LongStream seeds() {
    return TestSettings.seeds(4);
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void anyPagesAndOptionsMatchTheReference(long seed) {
    var random = new Random(seed);
    var spec = new AttentionCase(1 + random.nextInt(random.nextInt(4) == 0 ? 40 : 4)).seed(seed);
    spec.keys(random.nextInt(1, random.nextInt(4) == 0 ? 20 : 600)).randomOptions(random);
    spec.blocks(0, false).dropout(0).documents = null;
    int kvHeads = random.nextInt(1, 3);
    spec.batch(random.nextInt(1, 3)).heads(kvHeads * random.nextInt(1, 4), kvHeads);
    int unit = random.nextInt(4) == 0 ? 3 : 16;
    spec.dims(unit * random.nextInt(1, 7), unit * random.nextInt(1, 7));
    if (spec.keys < 200 && random.nextBoolean()) {
      spec.dims(576 - unit * random.nextInt(20), 576 - unit * random.nextInt(30));
    }
    spec.with(randomPadding(random, spec));
    List<StridePattern> patterns = List.of(StridePattern.values());
    StridePattern strides = patterns.get(random.nextInt(patterns.size()));
    int longestPage = List.of(40, 300, 2000).get(random.nextInt(3));
    boolean int8 = random.nextInt(3) == 0;

    boolean latent = spec.valueDim <= spec.dim && random.nextBoolean();

    new DecodeRun(
            new CaseInputs(spec), int8, latent, strides, () -> 1 + random.nextInt(longestPage))
        .check(gpu);
  }

  private static CaseMasks randomPadding(Random random, AttentionCase spec) {
    var masks = new CaseMasks();
    if (random.nextBoolean()) {
      masks.padding(
          CaseMasks.pad(random, spec, spec.queries), CaseMasks.pad(random, spec, spec.keys));
    }
    return random.nextInt(4) == 0 ? masks.keyMask(KeyMaskKind.EDGES) : masks;
  }

  /**
   * Finding a block's batch row takes two rounds of 32 probes. Only some rows have several splits.
   */
  @Test
  void findsItsRowInALargeRaggedBatch() {
    long[] lengths = LongStream.range(0, 40).map(row -> row % 18 == 1 ? 1100 : row % 7).toArray();
    var spec = new AttentionCase(1).keys(1100).batch(40).heads(1, 1).dtype(BF16).sinks();
    spec.with(new CaseMasks().padding(new Pad(LEADING, 0), new Pad(RIGHT, lengths)));

    new DecodeRun(new CaseInputs(spec), false, CONTIGUOUS, () -> 500).check(gpu);
  }

  @Test
  void oneLongRowAmongPaddingGetsAllTheSplits() {
    Tensor k = arena.allocate(BF16, 4, 4096, 1, 8);
    var options = AttentionOptions.causal().withPadding(Padding.leading(4090, 0, 4096, 4090));
    try (var table = new PageTable(gpu, new PageIndex(List.of(new Page(k, k, 0))), 16)) {
      var splits = new DecodeSplits(table, RowSegments.ofLast(options, 1, 4096), 4, 9);

      assertThat(List.of(splits.most(), splits.parts(), splits.count()))
          .containsExactly(8L, 8L, 11L);
    }
  }

  /**
   * Finding a page takes three rounds of 32 probes. An H100 gets 264 splits, which is more than the
   * merge loads at once.
   */
  @Test
  @Tag("hopper")
  void findsThousandsOfPagesAndMergesHundredsOfSplits() {
    var spec = new AttentionCase(1).keys(264 * 16).heads(2, 1).dims(16, 16);

    new DecodeRun(new CaseInputs(spec), false, CONTIGUOUS, () -> 1).check(gpu);
  }

  /** An lse of 2^30 has no bits left to tell a long split from a short one. */
  @ParameterizedTest
  @CsvSource({"F32", "BF16"})
  void equalHugeScoresGetEqualWeightsInUnevenSplits(DType dtype) {
    var spec = new AttentionCase(1).keys(515).heads(1, 1).dims(16, 16).dtype(dtype);
    var inputs = new CaseInputs(spec);
    Arrays.fill(inputs.q, 0x1p14f);
    Arrays.fill(inputs.k, 0x1p14f);
    Arrays.fill(inputs.v, 0);
    Arrays.fill(inputs.v, 512 * 16, inputs.v.length, 1);
    var tensors = CaseTensors.of(inputs, CONTIGUOUS, arena);
    AttentionOutput output = tensors.newOutput(F32, CONTIGUOUS, arena);

    KvPages.of(tensors.k(), tensors.v(), spec.keys).attend(tensors.q(), tensors.options(), output);

    assertThat(output.out().toFloatArray()[0]).isCloseTo(3f / 515, within(1e-8f));
  }

  @ParameterizedTest
  @CsvSource({"128, false, 1", "129, false, 0", "8, true, 1", "9, true, 0"})
  void pagesAreReadInPlaceByFewQueries(int queries, boolean pinned, int launches) {
    var spec = new AttentionCase(queries).keys(150).heads(2, 1).dims(16, 16).dtype(BF16);
    var inputs = new CaseInputs(spec.causal().sinks());
    var tensors = CaseTensors.of(inputs, CONTIGUOUS, arena);
    AttentionOutput output = tensors.newOutput(BF16, CONTIGUOUS, arena);
    var layout = TokenLayout.contiguous(queries, 1).withKeyLength(spec.keys);
    var storage = KvCacheOptions.defaults().withPageTokens(50);
    try (var world = Communicator.alone(gpu);
        var cache =
            KvCache.open(
                world,
                spec.shape(),
                tensors.options(),
                pinned ? storage.withSpill(gpu.pinned(), 0) : storage)) {
      assertDecodes(
          launches,
          spec,
          () -> cache.attend(tensors.q(), tensors.k(), tensors.v(), layout, output));

      new ExpectedResults(inputs).checkForward(DecodeRun.read(spec, output), "pinned: " + pinned);
    }
  }

  @ParameterizedTest
  @CsvSource({
    "1, 2048, none, 1",
    "1, 2047, none, 0",
    "128, 2048, none, 1",
    "129, 2048, none, 0",
    "3, 2500, options, 1",
    "3, 2500, window, 0",
    "1, 2048, dropout, 0",
    "1, 2048, blocks, 0",
    "1, 2048, ampere, 0",
    "2, 2100, padding, 1",
    "2, 2050, padding, 0",
    "1, 6200, edges, 1",
    "1, 6200, holes, 0",
    "1, 2048, ranges, 0"
  })
  void anOrdinaryCallIsDecodedIfItHasFewQueriesAndManyKeys(
      int queries, int keys, String feature, int launches) {
    var spec = new AttentionCase(queries).keys(keys).heads(1, 1).dtype(BF16).causal();
    switch (feature) {
      case "options" -> spec.heads(4, 2).window(2100, 0).softcap(2).alibi().sinks();
      case "window" -> spec.window(100, 0);
      case "dropout" -> spec.dropout(0.1f);
      case "blocks" -> spec.blocks(500, false);
      case "padding" -> spec.batch(2).with(new CaseMasks().padding(LEADING, 2000, 10));
      case "edges" -> spec.with(new CaseMasks().keyMask(KeyMaskKind.EDGES));
      // Some seeds draw every zero at an edge.
      case "holes" -> spec.seed(1).with(new CaseMasks().keyMask(KeyMaskKind.HOLES));
      case "ranges" -> spec.with(new CaseMasks().ranges(RangeKind.CHUNKS, new long[] {1500}));
      default -> {}
    }
    var inputs = new CaseInputs(spec);
    var tensors = CaseTensors.of(inputs, CONTIGUOUS, arena);
    AttentionOutput output = tensors.newOutput(BF16, CONTIGUOUS, arena);
    LocalAttention kernel =
        feature.equals("ampere") ? ConfiguredCudaKernel.ampere(gpu) : LocalAttention.on(gpu);

    assertDecodes(launches, spec, () -> kernel.forward(tensors.call(), output));

    new ExpectedResults(inputs).checkForward(DecodeRun.read(spec, output), feature);
  }

  /** The keys are cut in two, so the longer part always has enough to be decoded. */
  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void partsOfAProblemKeepTheirOffsetsAndFeedTheBackwardPass(boolean padded) {
    var spec = new AttentionCase(2).keys(padded ? 4200 : 4100).heads(2, 1).causal().alibi().sinks();
    if (padded) {
      spec.batch(2).with(new CaseMasks().padding(new Pad(RIGHT, 1, 2), new Pad(RIGHT, 900, 4160)));
    }
    var inputs = new CaseInputs(spec);
    long before = count("launches:decode_f32_64");

    var results =
        new LocalAttentionRunner(LocalAttention.on(gpu), arena)
            .inPieces(inputs, StridePattern.INSET);

    new ExpectedResults(inputs).check(results, "in pieces");
    if (Emulator.isActive()) {
      assertThat(count("launches:decode_f32_64") - before).isGreaterThanOrEqualTo(4);
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  @NeedsGpu(emulator = true)
  void aPreparedCallLoadsNothingAndTakesOnlyItsDeclaredScratch(boolean padded) {
    var spec = new AttentionCase(1).keys(2048).dtype(BF16);
    if (padded) {
      spec.batch(2).with(new CaseMasks().padding(LEADING, 2000, 0));
    }
    var tensors = CaseTensors.of(new CaseInputs(spec), CONTIGUOUS, arena);
    AttentionOutput output = tensors.newOutput(BF16, CONTIGUOUS, arena);
    var layout = TokenLayout.contiguous(1, 1).withKeyLength(spec.keys);
    LocalAttention kernel = LocalAttention.on(gpu);
    kernel.prepare(spec.shape(), layout, tensors.options());
    long declared =
        LongStream.of(kernel.scratchBlocks(spec.shape(), layout, tensors.options()))
            .map(MemoryPool::blockSize)
            .sum();
    long modules = count("liveModules");
    gpu.memory().resetPeak();

    assertDecodes(1, spec, () -> kernel.forward(tensors.call(), output));

    assertThat(count("liveModules")).isEqualTo(modules);
    assertThat(gpu.memory().peakBytes() - gpu.memory().liveBytes()).isEqualTo(declared);
  }

  private static void assertDecodes(int launches, AttentionCase spec, Runnable call) {
    String counter = "launches:" + DecodeFamily.of(spec.shape(), false);
    long before = count(counter);
    call.run();
    if (Emulator.isActive()) {
      assertThat(count(counter) - before).as(counter).isEqualTo(launches);
    }
  }
}
