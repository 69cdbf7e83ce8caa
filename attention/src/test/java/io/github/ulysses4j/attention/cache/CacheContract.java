package io.github.ulysses4j.attention.cache;

import static io.github.ulysses4j.attention.testing.CaseMasks.PadKind.LEADING;
import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.KvCache;
import io.github.ulysses4j.attention.KvCacheOptions;
import io.github.ulysses4j.attention.KvPages;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.internal.DecodeCalls;
import io.github.ulysses4j.attention.internal.ForwardResult;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseMasks;
import io.github.ulysses4j.attention.testing.CaseResults;
import io.github.ulysses4j.attention.testing.CaseTensors;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.ReferenceAttention;
import io.github.ulysses4j.attention.testing.StridePattern;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/** What attention over cached keys must do on any device. A subclass gives the {@code seeds}. */
abstract class CacheContract {
  private static final KvCacheOptions INT8 = KvCacheOptions.defaults().withInt8();

  @TempDir Path folder;

  abstract void onRanks(int ranks, Consumer<Communicator> body);

  CaseResults results(int ranks, CaseInputs inputs, CacheRun feed) {
    var results = new CaseResults(inputs.spec);
    onRanks(ranks, world -> feed.run(world, inputs, results));
    return results;
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void anyChunksAndPagesEqualOneFullPass(long seed) {
    var random = new Random(seed + 1);
    var inputs = new CaseInputs(CacheRun.randomCase(seed, 100));
    var feed = CacheRun.random(random, inputs.spec.queries);
    int ranks = random.nextInt(1, 7);

    new ExpectedResults(inputs)
        .checkForward(results(ranks, inputs, feed), ranks + " ranks; " + feed);
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void aLeftPaddedBatchEqualsOneFullPass(long seed) {
    var random = new Random(seed + 2);
    var inputs = new CaseInputs(CacheRun.randomPaddedCase(seed, 60));
    var feed = CacheRun.random(random, inputs.spec.queries);
    int ranks = random.nextInt(1, 5);

    new ExpectedResults(inputs)
        .checkForward(results(ranks, inputs, feed), ranks + " ranks; " + feed);
  }

  /**
   * On two ranks, a rank's pages of the one KV head are not adjacent. The rows' padding ends in the
   * first chunk, inside the second, and among the decoded tokens.
   */
  @ParameterizedTest
  @CsvSource({"1, BF16", "2, BF16", "2, F32"})
  void aLeftPaddedBatchIsPrefilledInChunks(int ranks, DType dtype) {
    var spec = new AttentionCase(173).batch(4).heads(1, 1).dtype(dtype).causal().sinks();
    var inputs = new CaseInputs(spec.with(new CaseMasks().padding(LEADING, 0, 21, 100, 171)));
    var storage = KvCacheOptions.defaults().withPageTokens(8);
    var feed = new CacheRun(List.of(40, 130, 1, 1, 1), false, storage);

    new ExpectedResults(inputs).checkForward(results(ranks, inputs, feed), feed);
  }

  /** The padding ends in the first page, at its end, and in the second. */
  @ParameterizedTest
  @CsvSource({"1, false", "2, false", "1, true"})
  void int8PaddingHasNoPartInTheGrids(int ranks, boolean spilled) {
    var spec = new AttentionCase(275).batch(4).heads(1, 1).dims(16, 16).causal().window(20, 0);
    spec.with(new CaseMasks().padding(LEADING, 3, 3, 256, 271));
    var inputs = new CaseInputs(spec);
    keepSigns(inputs.k, spec.dim);
    keepSigns(inputs.v, spec.valueDim);
    // A NaN would leave the grids alone anyway, but one large channel would stretch them.
    for (float[] values : List.of(inputs.k, inputs.v)) {
      for (int i = 0; i < values.length; i++) {
        values[i] = Float.isNaN(values[i]) ? (i % 17 == 0 ? 1e6f : 1) : values[i];
      }
    }
    var storage = spilled ? INT8.withSpill(Device.cpu(), 0) : INT8;
    var feed = new CacheRun(List.of(2, 248, 20, 1, 1, 3), false, storage);

    new ExpectedResults(inputs).checkForward(results(ranks, inputs, feed), feed);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aPaddedBatchCanBeTruncatedIntoItsPadding(boolean int8) {
    var spec = new AttentionCase(1).keys(20).batch(2).heads(2, 1).dims(16, 16).causal().alibi();
    var inputs = new CaseInputs(spec.with(new CaseMasks().padding(LEADING, 11, 6)));
    keepSigns(inputs.k, spec.dim);
    keepSigns(inputs.v, spec.valueDim);
    var found = new CaseResults(spec);

    onRanks(
        1,
        world -> {
          var storage = int8 ? INT8 : KvCacheOptions.defaults().withPageTokens(4);
          try (var arena = TensorArena.on(world.device());
              var cache = KvCache.open(world, spec.shape(), inputs.options(arena), storage)) {
            var given = CaseTensors.of(inputs, StridePattern.CONTIGUOUS, arena);
            Tensor other = arena.allocate(F32, 2, 14, 1, 16).fill(-7);
            var one = TokenLayout.contiguous(1, 1);
            cache.attend(given.q(), other, other, one.withKeyLength(14), arena);
            cache.truncate(6);
            Tensor k = given.k().slice(1, 6, 14);
            Tensor v = given.v().slice(1, 6, 14);
            AttentionOutput last = cache.attend(given.q(), k, v, one.withKeyLength(14), arena);
            CacheRun.collect(last, spec, 0, one, 0, found);
          }
        });

    new ExpectedResults(inputs).checkForward(found, "int8: " + int8);
  }

  /** A prompt is prefilled, and then tokens are decoded, with a page of each type. */
  @ParameterizedTest
  @CsvSource({
    "BF16, 576, 512, false, true, 1, 130",
    "F16, 300, 570, false, false, 2, 12",
    "F32, 576, 512, false, true, 3, 12",
    "F32, 576, 512, true, true, 2, 12",
    "F32, 515, 264, true, false, 1, 12",
    "F32, 40, 32, true, true, 1, 12"
  })
  void wideAndLatentHeadsAreCached(
      DType dtype, int dim, int valueDim, boolean int8, boolean latent, int ranks, int prompt) {
    var spec = new AttentionCase(prompt + 2).batch(2).heads(2, 1).dims(dim, valueDim).dtype(dtype);
    spec.causal().with(new CaseMasks().padding(LEADING, prompt - 9, prompt - 4));
    var inputs = new CaseInputs(spec);
    KvCacheOptions storage = KvCacheOptions.defaults().withPageTokens(5);
    if (int8) {
      keepSigns(inputs.k, dim);
      keepSigns(inputs.v, valueDim);
      storage = storage.withInt8();
    }
    if (latent) {
      inputs.valuesFromKeys();
      storage = storage.withValuesInKeys();
    }
    var feed = CacheRun.prompt(prompt + 2, 2, storage);

    new ExpectedResults(inputs).checkForward(results(ranks, inputs, feed), feed);
  }

  /** A server's buffer: each row has its own number of keys, and of new queries. */
  @ParameterizedTest
  @MethodSource("seeds")
  void anOrdinaryCallDecodesAPaddedBatch(long seed) {
    var inputs = new CaseInputs(PaddedBuffers.randomCase(seed));
    List<StridePattern> patterns = List.of(StridePattern.values());
    StridePattern strides = patterns.get(Math.floorMod(seed, patterns.size()));
    var found = new CaseResults(inputs.spec);

    onRanks(
        1,
        world -> {
          try (var arena = TensorArena.on(world.device())) {
            var given = CaseTensors.of(inputs, strides, arena);
            AttentionOutput into = given.newOutput(inputs.spec.dtype, strides, arena);
            assertThat(DecodeCalls.hasDecodableKeys(given.call())).as("%s", inputs.spec).isTrue();
            LocalAttention.on(world.device()).forward(given.call(), into);
            var all = TokenLayout.contiguous(inputs.spec.queries, 1);
            CacheRun.collect(into, inputs.spec, 0, all, 0, found);
          }
        });

    new ExpectedResults(inputs).checkForward(found, strides);
  }

  @ParameterizedTest
  @CsvSource({"F32, 64, 2, 1", "BF16, 128, 1, 1", "F16, 40, 3, 1", "BF16, 256, 34, 2"})
  void decodingMergesManySplits(DType dtype, int dim, int group, int queries) {
    int keys = dim == 256 ? 300 : 2500;
    var spec = new AttentionCase(queries).keys(keys).heads(group, 1).dims(dim, dim).dtype(dtype);
    var inputs = new CaseInputs(spec.causal());
    var results = new CaseResults(spec);

    onRanks(
        1,
        world -> {
          try (var arena = TensorArena.on(world.device());
              var cache = KvCache.open(world, spec.shape(), inputs.options(arena))) {
            var layout = TokenLayout.contiguous(queries, 1).withKeyLength(keys);
            Tensor q = upload(inputs.q, spec.qShape(), dtype, arena);
            Tensor k = upload(inputs.k, spec.kShape(), dtype, arena);
            Tensor v = upload(inputs.v, spec.vShape(), dtype, arena);
            CacheRun.collect(cache.attend(q, k, v, layout, arena), spec, 0, layout, 0, results);
          }
        });

    new ExpectedResults(inputs).checkForward(results, "one call");
  }

  /**
   * If a channel has only two values, they are the ends of its quantization range, so int8 stores
   * them exactly.
   */
  @ParameterizedTest
  @CsvSource({"1, 64, 128, none", "3, 10, 7, none", "1, 16, 16, files", "2, 16, 16, memory"})
  void int8IsExactWhereEachChannelHasTwoValues(int ranks, int dim, int valueDim, String spill) {
    int length = dim == 64 ? 40 : 290;
    var spec = new AttentionCase(length).heads(4, 2).dims(dim, valueDim).causal().window(20, 0);
    var inputs = new CaseInputs(spec.batch(dim == 64 ? 2 : 1));
    keepSigns(inputs.k, dim);
    keepSigns(inputs.v, valueDim);
    var chunks = dim == 64 ? List.of(1, 1, 35, 3) : List.of(1, 2, 245, 7, 2, 1, 30, 1, 1);
    var results = new CaseResults(spec);

    onRanks(
        ranks,
        world -> {
          try (Device files = Device.openFiles(folder)) {
            Device memory = world.device() instanceof CudaDevice gpu ? gpu.pinned() : Device.cpu();
            KvCacheOptions storage =
                spill.equals("none")
                    ? INT8
                    : INT8.withSpill(spill.equals("files") ? files : memory, 0);
            new CacheRun(chunks, true, storage).run(world, inputs, results);
          }
        });

    new ExpectedResults(inputs).checkForward(results, spill);
  }

  /**
   * Keeps only each value's sign. Each channel gets one magnitude, and each token a factor that is
   * 0 or a power of two. Padding stays NaN.
   */
  private static void keepSigns(float[] values, int dim) {
    float[] factors = {0, 1, 0.25f, 2, 1};
    for (int i = 0; i < values.length; i++) {
      float kept =
          Math.copySign(0.3f * (float) (1 + i % dim % 4), values[i]) * factors[i / dim % 5];
      values[i] = Float.isNaN(values[i]) ? Float.NaN : kept;
    }
  }

  /**
   * Each channel has its own range, so a quantization step is at most 1/25 of an ordinary channel's
   * standard deviation. With one scale for a whole token, the step would be more than twice that
   * deviation, and the errors would be about 1.
   */
  @ParameterizedTest
  @CsvSource({"0, 1", "0.01, 2", "1, 1"})
  void int8KeepsOrdinaryChannelsBesideLargeOnes(double radiansPerToken, int ranks) {
    int dim = 16;
    var inputs =
        new CaseInputs(new AttentionCase(280).heads(1, 1).dims(dim, dim).causal().window(30, 0));
    for (int token = 0; token < 280; token++) {
      int row = token * dim;
      // The keys have a large bias, which the rotary embedding (RoPE) rotates. The queries give
      // little weight to a bias that rotates.
      inputs.k[row + 2] += (float) (300 * Math.cos(radiansPerToken * token));
      inputs.k[row + 10] += (float) (300 * Math.sin(radiansPerToken * token));
      inputs.q[row + 2] *= radiansPerToken == 0 ? 1 : 0.003f;
      inputs.q[row + 10] *= radiansPerToken == 0 ? 1 : 0.003f;
      inputs.k[row + 5] -= 120;
      inputs.v[row + 7] += 200;
    }
    var chunks = new ArrayList<>(Collections.nCopies(10, 1));
    chunks.addAll(List.of(20, 220, 5, 1, 1, 1, 3, 18, 1));

    CaseResults found = results(ranks, inputs, new CacheRun(chunks, false, INT8));

    CaseResults exact = ReferenceAttention.exact(inputs);
    assertThat(found.out).containsExactly(exact.out, within(0.08));
    assertThat(found.lse).containsExactly(exact.lse, within(0.08));
  }

  /** {@link OutlierKeys} derives the bounds. */
  @ParameterizedTest
  @CsvSource({
    "PLAIN, 64, 90",
    "BIAS, 64, 90",
    "READ_BIAS_AND_SINK, 64, 90",
    "SMALL_SINK, 64, 90",
    "SMALL_SINK, 16, 1",
    "SINK_AND_FOUR_BIASES, 128, 90",
    "EVERY_SEVENTH_UNBIASED, 64, 90",
    "OUTLIER, 64, 90",
    "OUTLIER, 64, 1",
    "READ_OUTLIER, 64, 90",
    "FIRST_IS_OUTLIER, 64, 90",
    "BOUNDLESS_OUTLIER, 64, 90",
    "BOUNDLESS_OUTLIER, 64, 1"
  })
  void int8KeepsKeysWithAndWithoutALargeChannelInOnePage(OutlierKeys keys, int dim, int prompt) {
    int length = 100;
    var inputs = new CaseInputs(new AttentionCase(length).heads(1, 1).dims(dim, dim).causal());
    keys.applyTo(inputs);
    var chunks = new ArrayList<>(List.of(prompt));
    chunks.addAll(Collections.nCopies(8, 1));
    chunks.add(length - prompt - 8);

    double[] found = results(1, inputs, new CacheRun(chunks, false, INT8)).out;

    double[] exact = ReferenceAttention.exact(inputs).out;
    double error = 0;
    double size = 0;
    for (int i = 0; i < exact.length; i++) {
      error += Math.pow(found[i] - exact[i], 2);
      size += exact[i] * exact[i];
    }
    assertThat(Math.sqrt(error / size)).isLessThan(keys.bound());
  }

  @ParameterizedTest
  @ValueSource(doubles = {1e30, Double.POSITIVE_INFINITY, Double.NaN})
  void anExtremeInt8TokenLeavesNoTraceAfterTruncation(double extreme) {
    var spec = new AttentionCase(1).keys(20).heads(1, 1).dims(16, 16).causal();
    var inputs = new CaseInputs(spec);
    var found = new CaseResults(spec);

    onRanks(
        1,
        world -> {
          try (var arena = TensorArena.on(world.device());
              var cache = KvCache.open(world, spec.shape(), inputs.options(arena), INT8)) {
            Tensor q = upload(inputs.q, spec.qShape(), F32, arena);
            Tensor k = upload(inputs.k, spec.kShape(), F32, arena);
            Tensor v = upload(inputs.v, spec.vShape(), F32, arena);
            Tensor outlier = arena.allocate(F32, 1, 1, 1, 16).fill(extreme);
            var one = TokenLayout.contiguous(1, 1);
            cache.attend(q, k.slice(1, 0, 19), v.slice(1, 0, 19), one.withKeyLength(19), arena);
            float seen =
                cache.attend(q, k.slice(1, 0, 1), outlier, one, arena).out().toFloatArray()[0];
            assertThat(Math.abs(seen) < 1e20).as("%s hides the extreme value", seen).isFalse();
            cache.attend(q, outlier, outlier, one, arena);
            cache.truncate(19);
            AttentionOutput last =
                cache.attend(q, k.slice(1, 19, 1), v.slice(1, 19, 1), one, arena);
            CacheRun.collect(last, spec, 0, one, 0, found);
          }
        });

    assertThat(found.out).containsExactly(ReferenceAttention.exact(inputs).out, within(0.02));
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void spilledPagesGiveTheSameResults(boolean toFiles) {
    var inputs =
        new CaseInputs(new AttentionCase(70).heads(2, 1).dims(16, 16).causal().window(40, 0));
    var results = new CaseResults(inputs.spec);
    var feed = new CacheRun(List.of(30, 1, 25, 1, 12, 1), false, KvCacheOptions.defaults());

    onRanks(
        2,
        world -> {
          try (Device files = Device.openFiles(folder);
              Device memory = Device.openCpu()) {
            Device host =
                toFiles ? files : world.device() instanceof CudaDevice gpu ? gpu.pinned() : memory;
            KvCacheOptions storage = feed.storage().withPageTokens(4).withSpill(host, 1100);
            host.memory().resetPeak();
            new CacheRun(feed.chunks(), false, storage).run(world, inputs, results);
            assertThat(host.memory().peakBytes()).isGreaterThanOrEqualTo(4 * 512);
            assertThat(folder).isEmptyDirectory();
          }
        });

    new ExpectedResults(inputs).checkForward(results, feed);
  }

  /** The pages have uneven sizes, and the padding and everything past the valid length are NaN. */
  @ParameterizedTest
  @CsvSource({
    "1, 1, F32, true",
    "1, 20, BF16, true",
    "3, 2, F16, true",
    "4, 20, F32, true",
    "3, 20, F32, false"
  })
  void aCallersPagesAreReadUpToTheirValidLength(
      int ranks, int queries, DType dtype, boolean causal) {
    var spec = new AttentionCase(queries).keys(61).batch(2).heads(4, 2).dims(32, 12).dtype(dtype);
    spec.with(new CaseMasks().padding(LEADING, 0, 45));
    var inputs = new CaseInputs(causal ? spec.causal().window(50, 0).alibi().sinks() : spec);
    var results = new CaseResults(spec);
    long[] edges = {0, 7, 40, 40, 70, 80};

    onRanks(
        ranks,
        world -> {
          try (var arena = TensorArena.on(world.device())) {
            var k = new ArrayList<Tensor>();
            var v = new ArrayList<Tensor>();
            var starts = new ArrayList<Long>();
            Tensor allK = padded(inputs.k, spec.kShape(), dtype, arena);
            Tensor allV = padded(inputs.v, spec.vShape(), dtype, arena);
            for (int page = world.rank(); page < edges.length - 1; page += ranks) {
              k.add(allK.slice(1, edges[page], edges[page + 1] - edges[page]));
              v.add(allV.slice(1, edges[page], edges[page + 1] - edges[page]));
              starts.add(edges[page]);
            }
            var layout = TokenLayout.contiguous(queries, ranks);
            Tensor q =
                layout.shard(upload(inputs.q, spec.qShape(), dtype, arena), 1, world.rank(), arena);
            var into =
                ForwardResult.allocate(arena::allocate, dtype, 2, q.size(1), 4, 12).asOutput();
            AttentionOptions options = inputs.options(arena);
            if (ranks == 1) {
              for (KvPages pages : List.of(KvPages.of(allK, allV, 61), KvPages.of(k, v, 61))) {
                into.out().fill(Double.NaN);
                CacheRun.collect(pages.attend(q, options, into), spec, 0, layout, 0, results);
                new ExpectedResults(inputs).checkForward(results, "one rank");
              }
            } else {
              KvPages.of(k, v, starts.stream().mapToLong(s -> s).toArray(), 61)
                  .attend(world, q, layout, options, into);
              CacheRun.collect(into, spec, 0, layout, world.rank(), results);
            }
          }
        });

    new ExpectedResults(inputs).checkForward(results, ranks + " ranks");
  }

  @Test
  void queriesThatSeeNoPageGetZeroAndMinusInfinity() {
    onRanks(
        1,
        world -> {
          try (var arena = TensorArena.on(world.device())) {
            Tensor page = arena.allocate(F32, 1, 4, 1, 8).fill(1);
            var into = ForwardResult.allocate(arena::allocate, F32, 1, 2, 1, 8).asOutput();
            for (long length : new long[] {0, 100}) {
              into.out().fill(Double.NaN);
              KvPages.of(List.of(page), List.of(page), new long[] {0}, length)
                  .attend(page.slice(1, 0, 2), AttentionOptions.causal().withWindow(5, 0), into);
              assertThat(into.out().toFloatArray()).containsOnly(0);
              assertThat(into.lse().toFloatArray()).containsOnly(Float.NEGATIVE_INFINITY);
            }
          }
        });
  }

  private static Tensor padded(float[] values, long[] shape, DType dtype, TensorArena arena) {
    Tensor buffer = arena.allocate(dtype, shape[0], 80, shape[2], shape[3]).fill(Double.NaN);
    buffer.slice(1, 0, shape[1]).copyFrom(Tensor.wrap(values, shape));
    return buffer;
  }

  private static Tensor upload(float[] values, long[] shape, DType dtype, TensorArena arena) {
    return arena.allocate(dtype, shape).copyFrom(Tensor.wrap(values, shape));
  }
}
