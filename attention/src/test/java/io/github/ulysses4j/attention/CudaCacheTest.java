package io.github.ulysses4j.attention;

import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.collectives.Communicator;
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
    try (var world = GpuWorld.open(GpuWorld.Transport.SHARED_GPU, ranks)) {
      world.run(rank -> body.accept(world.ranks().get(rank)));
    }
  }

  @Test
  @NeedsGpu(devices = 4, nccl = true)
  void headsAndPagesCrossNccl() {
    var in = new Inputs(new AttentionCase(24).heads(4, 2).dims(16, 16).causal().sinks());
    var way = CacheRun.prompt(24, 3, KvCacheOptions.defaults().withPageTokens(5));
    var results = new Results(in.c);

    try (var world = GpuWorld.open(GpuWorld.Transport.NCCL_THREADS, 4)) {
      world.run(rank -> way.run(world.ranks().get(rank), in, results));
    }

    new Expected(in).checkForward(results, way);
  }
}
