package io.github.ulysses4j.attention;

import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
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
  @TempDir Path folder;

  abstract void onRanks(int ranks, Consumer<Communicator> body);

  Results results(int ranks, Inputs in, CacheRun way) {
    var results = new Results(in.c);
    onRanks(ranks, world -> way.run(world, in, results));
    return results;
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void anyChunksAndPagesEqualOneFullPass(long seed) {
    var random = new Random(seed + 1);
    var in = new Inputs(CacheRun.randomCase(seed, 100));
    var way = CacheRun.random(random, in.c.queries);
    int ranks = random.nextInt(1, 7);

    new Expected(in).checkForward(results(ranks, in, way), ranks + " ranks; " + way);
  }

  @ParameterizedTest
  @CsvSource({"F32, 64, 2, 1", "BF16, 128, 1, 1", "F16, 40, 3, 1", "BF16, 256, 34, 2"})
  void decodingMergesManySplits(DType dtype, int dim, int group, int queries) {
    int keys = dim == 256 ? 300 : 2500;
    var c = new AttentionCase(queries).keys(keys).heads(group, 1).dims(dim, dim).dtype(dtype);
    var in = new Inputs(c.causal());
    var results = new Results(c);

    onRanks(
        1,
        world -> {
          try (var arena = TensorArena.on(world.device());
              var cache = KvCache.open(world, c.shape(), in.options(arena))) {
            var layout = TokenLayout.contiguous(queries, 1).withKeyLength(keys);
            Tensor q = upload(in.q, c.qShape(), dtype, arena);
            Tensor k = upload(in.k, c.kShape(), dtype, arena);
            Tensor v = upload(in.v, c.vShape(), dtype, arena);
            CacheRun.collect(cache.attend(q, k, v, layout, arena), c, 0, layout, 0, results);
          }
        });

    new Expected(in).checkForward(results, "one call");
  }

  @ParameterizedTest
  @CsvSource({"1, 64, 128", "3, 10, 7"})
  void int8IsExactOverTheRoundedKeysAndValues(int ranks, int dim, int valueDim) {
    var c = new AttentionCase(45).heads(4, 2).dims(dim, valueDim).batch(2).causal();
    var in = new Inputs(c);
    var rounded = new Inputs(c);
    for (Inputs each : List.of(in, rounded)) {
      Arrays.fill(each.k, 0, dim, 0); // a row whose scale is 0
    }
    round(rounded.k, dim);
    round(rounded.v, valueDim);
    var way = CacheRun.prompt(45, 3, KvCacheOptions.defaults().withPageTokens(16).withInt8());

    Results found = results(ranks, in, way);

    new Expected(rounded).checkForward(found, way);
    assertThat(rounded.v).isNotEqualTo(in.v);
  }

  private static void round(float[] values, int dim) {
    for (int row = 0; row < values.length; row += dim) {
      float largest = 0;
      for (int i = row; i < row + dim; i++) {
        largest = Math.max(largest, Math.abs(values[i]));
      }
      for (int i = row; i < row + dim && largest > 0; i++) {
        values[i] = Math.round(values[i] / largest * 127) * (largest / 127);
      }
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void spilledPagesGiveTheSameResults(boolean toFiles) {
    var in = new Inputs(new AttentionCase(70).heads(2, 1).dims(16, 16).causal().window(40, 0));
    var results = new Results(in.c);
    var way = new CacheRun(List.of(30, 1, 25, 1, 12, 1), false, KvCacheOptions.defaults());

    onRanks(
        2,
        world -> {
          try (Device files = Device.openFiles(folder);
              Device memory = Device.openCpu()) {
            Device host =
                toFiles ? files : world.device() instanceof CudaDevice gpu ? gpu.pinned() : memory;
            KvCacheOptions storage = way.storage().withPageTokens(4).withSpill(host, 1100);
            host.memory().resetPeak();
            new CacheRun(way.chunks(), false, storage).run(world, in, results);
            assertThat(host.memory().peakBytes()).isGreaterThanOrEqualTo(4 * 512);
            assertThat(folder).isEmptyDirectory();
          }
        });

    new Expected(in).checkForward(results, way);
  }

  /** Everything past the valid length is NaN, and the pages have any sizes. */
  @ParameterizedTest
  @CsvSource({"1, 1, F32", "1, 20, BF16", "3, 2, F16", "4, 20, F32"})
  void aCallersPagesAreReadUpToTheirValidLength(int ranks, int queries, DType dtype) {
    var c = new AttentionCase(queries).keys(61).batch(2).heads(4, 2).dims(32, 12).dtype(dtype);
    var in = new Inputs(c.causal().window(50, 0).alibi().sinks());
    var results = new Results(c);
    long[] edges = {0, 7, 40, 40, 70, 80};

    onRanks(
        ranks,
        world -> {
          try (var arena = TensorArena.on(world.device())) {
            var k = new ArrayList<Tensor>();
            var v = new ArrayList<Tensor>();
            var starts = new ArrayList<Long>();
            Tensor allK = padded(in.k, c.kShape(), dtype, arena);
            Tensor allV = padded(in.v, c.vShape(), dtype, arena);
            for (int page = world.rank(); page < edges.length - 1; page += ranks) {
              k.add(allK.slice(1, edges[page], edges[page + 1] - edges[page]));
              v.add(allV.slice(1, edges[page], edges[page + 1] - edges[page]));
              starts.add(edges[page]);
            }
            var layout = TokenLayout.contiguous(queries, ranks);
            Tensor q = layout.shard(upload(in.q, c.qShape(), dtype, arena), 1, world.rank(), arena);
            var into = AttentionOutput.allocate(arena::allocate, dtype, 2, q.size(1), 4, 12);
            AttentionOptions options = in.options(arena);
            if (ranks == 1) {
              for (KvPages pages : List.of(KvPages.of(allK, allV, 61), KvPages.of(k, v, 61))) {
                into.out().fill(Double.NaN);
                CacheRun.collect(pages.attend(q, options, into), c, 0, layout, 0, results);
                new Expected(in).checkForward(results, "one rank");
              }
            } else {
              KvPages.of(k, v, starts.stream().mapToLong(s -> s).toArray(), 61)
                  .attend(world, q, layout, options, into);
              CacheRun.collect(into, c, 0, layout, world.rank(), results);
            }
          }
        });

    new Expected(in).checkForward(results, ranks + " ranks");
  }

  @Test
  void queriesThatSeeNoPageGetZeroAndMinusInfinity() {
    onRanks(
        1,
        world -> {
          try (var arena = TensorArena.on(world.device())) {
            Tensor page = arena.allocate(F32, 1, 4, 1, 8).fill(1);
            var into = AttentionOutput.allocate(arena::allocate, F32, 1, 2, 1, 8);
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
