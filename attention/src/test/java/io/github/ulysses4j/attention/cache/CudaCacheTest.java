package io.github.ulysses4j.attention.cache;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.KvCacheOptions;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseResults;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.GpuRanks;
import io.github.ulysses4j.attention.testing.TestSettings;
import io.github.ulysses4j.bindings.testing.Emulator;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.DType;
import java.util.List;
import java.util.function.Consumer;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;

@NeedsGpu
class CudaCacheTest extends CacheContract {
  static LongStream seeds() {
    return TestSettings.seeds(40);
  }

  @Override
  void onRanks(int ranks, Consumer<Communicator> body) {
    try (var world = GpuRanks.open(GpuRanks.Transport.SHARED_GPU, ranks)) {
      world.run(rank -> body.accept(world.ranks().get(rank)));
    }
  }

  /** The second chunk has more queries than the decode kernels take, and two runs of pages. */
  @Test
  @NeedsGpu(emulator = true)
  void aPrefillMergesItsRunsAndSinksInTheKernel() {
    int length = PagedAttention.RUN_TOKENS + 130;
    var spec = new AttentionCase(length).heads(1, 1).causal().sinks();
    var inputs = new CaseInputs(spec.dtype(DType.BF16));
    var feed = new CacheRun(List.of(length - 130, 130), false, KvCacheOptions.defaults());
    var results = new CaseResults(spec);
    long merges = Emulator.counter("launches:merge_rows");

    onRanks(1, world -> feed.run(world, inputs, results));

    new ExpectedResults(inputs).checkForward(results, feed);
    assertThat(Emulator.counter("launches:merge_rows")).isEqualTo(merges);
  }

  @Test
  @NeedsGpu(devices = 4, nccl = true)
  void aCacheShardedByHeadsAndPagesMatchesTheReferenceOverNccl() {
    var inputs = new CaseInputs(new AttentionCase(24).heads(4, 2).dims(16, 16).causal().sinks());
    var feed = CacheRun.prompt(24, 3, KvCacheOptions.defaults().withPageTokens(5));
    var results = new CaseResults(inputs.spec);

    try (var world = GpuRanks.open(GpuRanks.Transport.NCCL_THREADS, 4)) {
      world.run(rank -> feed.run(world.ranks().get(rank), inputs, results));
    }

    new ExpectedResults(inputs).checkForward(results, feed);
  }
}
