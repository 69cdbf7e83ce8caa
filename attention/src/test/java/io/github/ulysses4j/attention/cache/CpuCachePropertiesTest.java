package io.github.ulysses4j.attention.cache;

import io.github.ulysses4j.attention.KvCacheOptions;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseResults;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.TestSettings;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.Device;
import java.util.List;
import java.util.concurrent.Executors;
import java.util.function.Consumer;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;

class CpuCachePropertiesTest extends CacheContract {
  static LongStream seeds() {
    return TestSettings.seeds(3);
  }

  @Override
  void onRanks(int ranks, Consumer<Communicator> body) {
    Ranks.run(ranks, body);
  }

  /** A narrow window keeps the reference quick, while runs of pages still pass their limit. */
  @Test
  void aChunkLongerThanARunOfPagesIsMerged() {
    var in = new CaseInputs(new AttentionCase(4400).heads(1, 1).dims(2, 2).causal().window(300, 0));
    var way = new CacheRun(List.of(200, 4199, 1), false, KvCacheOptions.defaults());

    new ExpectedResults(in).checkForward(results(1, in, way), way);
  }

  @Test
  void bitsDoNotDependOnTheThreads() {
    var in = new CaseInputs(new AttentionCase(2300).heads(4, 1).dims(32, 32).causal());
    var way = CacheRun.prompt(2300, 2, KvCacheOptions.defaults());
    var results = List.of(new CaseResults(in.c), new CaseResults(in.c));

    for (int i = 0; i < 2; i++) {
      try (var executor = Executors.newFixedThreadPool(3);
          var device = Device.openCpu(executor, 1 + 2 * i);
          var world = Communicator.alone(device)) {
        way.run(world, in, results.get(i));
      }
    }

    results.getLast().assertSameBitsAs(results.getFirst(), "three threads");
  }
}
