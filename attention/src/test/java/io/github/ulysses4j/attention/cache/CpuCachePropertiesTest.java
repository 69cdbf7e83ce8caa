package io.github.ulysses4j.attention.cache;

import static io.github.ulysses4j.attention.testing.CaseMasks.PadKind.LEADING;
import static io.github.ulysses4j.attention.testing.CaseMasks.PadKind.RIGHT;
import static io.github.ulysses4j.attention.testing.StridePattern.CONTIGUOUS;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.KvCacheOptions;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseMasks;
import io.github.ulysses4j.attention.testing.CaseMasks.Pad;
import io.github.ulysses4j.attention.testing.CaseResults;
import io.github.ulysses4j.attention.testing.CaseTensors;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.LocalAttentionRunner;
import io.github.ulysses4j.attention.testing.TestSettings;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.TensorArena;
import java.util.List;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Consumer;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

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

  /** FlashAttention would report whole tiles, and the decoder reports only the real keys. */
  @Test
  void anOrdinaryCallVisitsNoPadding() {
    var spec = new AttentionCase(1).keys(3000).batch(2).heads(4, 2);
    var inputs = new CaseInputs(spec.with(new CaseMasks().padding(LEADING, 2999, 1)));
    var pairs = new LongAdder();
    try (var arena = TensorArena.on(Device.cpu())) {
      var given = CaseTensors.of(inputs, CONTIGUOUS, arena);

      LocalAttention.on(Device.cpu(), pairs::add)
          .forward(given.call(), given.newOutput(spec.dtype, CONTIGUOUS, arena));
    }

    assertThat(pairs.sum()).isEqualTo(4 * 3000);
  }

  /** With the larger amplitude, only FlashAttention's own lse keeps the gradients finite. */
  @ParameterizedTest
  @ValueSource(floats = {1, 1e5f})
  void partsOfADecodedProblemFeedTheBackwardPass(float amplitude) {
    var spec = new AttentionCase(2).keys(4200).batch(2).heads(2, 1).dims(64, 8).causal().alibi();
    spec.with(new CaseMasks().padding(new Pad(RIGHT, 1, 2), new Pad(RIGHT, 900, 4160)));
    var inputs = new CaseInputs(spec.sinks().amplitude(amplitude));
    try (var arena = TensorArena.on(Device.cpu())) {
      var runner = new LocalAttentionRunner(LocalAttention.on(Device.cpu()), arena);

      new ExpectedResults(inputs).check(runner.inPieces(inputs, CONTIGUOUS), "in pieces");
    }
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
