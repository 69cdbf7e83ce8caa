package io.github.ulysses4j.jmh.parallel;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.memory.DType;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class StrategyBenchmarkTest {
  private final StrategyBenchmark benchmark = new StrategyBenchmark();

  @ParameterizedTest
  @EnumSource
  void strategyMatchesFloat64(Strategy strategy) {
    var state = split(strategy);
    benchmark.split(state);
    benchmark.split(state);
    state.checkAndClose();
  }

  @Test
  void oneRankMatchesFloat64() {
    var state = tiny(new StrategyBenchmark.OneRank());
    benchmark.oneRank(state);
    state.checkAndClose();
  }

  @Test
  void checkFindsOneRanksMissingGradient() {
    var state = split(Strategy.RING);
    benchmark.split(state);
    state.split.shards.getFirst().gradients().dk().fill(0);
    assertThatThrownBy(state::checkAndClose).hasMessageStartingWith("dk of head 0, token 0");
  }

  private static StrategyBenchmark.Split split(Strategy strategy) {
    var state = new StrategyBenchmark.Split();
    state.strategy = strategy;
    state.ranks = 4;
    return tiny(state);
  }

  private static <T extends StrategyBenchmark.Step> T tiny(T state) {
    state.dtype = DType.F32;
    state.seq = "37";
    state.heads = 4;
    state.dim = 16;
    state.setUp();
    return state;
  }
}
