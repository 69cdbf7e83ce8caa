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

  /**
   * One kernel call takes up to 4,096 keys, or as many as there are queries, so the long chunk
   * needs two calls. The narrow window keeps the reference quick.
   */
  @Test
  void aChunkLongerThanARunOfPagesIsMerged() {
    var inputs =
        new CaseInputs(new AttentionCase(4400).heads(1, 1).dims(2, 2).causal().window(300, 0));
    var feed = new CacheRun(List.of(200, 4199, 1), false, KvCacheOptions.defaults());

    new ExpectedResults(inputs).checkForward(results(1, inputs, feed), feed);
  }

  @Test
  void bitsDoNotDependOnTheThreads() {
    var inputs = new CaseInputs(new AttentionCase(2300).heads(4, 1).dims(32, 32).causal());
    var feed = CacheRun.prompt(2300, 2, KvCacheOptions.defaults());
    var results = List.of(new CaseResults(inputs.spec), new CaseResults(inputs.spec));

    for (int i = 0; i < 2; i++) {
      try (var executor = Executors.newFixedThreadPool(3);
          var device = Device.openCpu(executor, 1 + 2 * i);
          var world = Communicator.alone(device)) {
        feed.run(world, inputs, results.get(i));
      }
    }

    results.getLast().assertSameBitsAs(results.getFirst(), "three threads");
  }
}
