package io.github.ulysses4j.jmh.parallel;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.jmh.support.WrongResultException;
import org.junit.jupiter.api.Test;

class OverlapBenchmarkTest {
  @Test
  void aStepOverTheSlowedLinkMatchesFloat64() {
    step("ULYSSES:2").checkAndClose();
  }

  @Test
  void checkFindsAWrongResult() {
    var state = step("RING");
    state.split.shards.getFirst().gradients().dk().fill(0);
    assertThatThrownBy(state::checkAndClose).isInstanceOf(WrongResultException.class);
  }

  private static OverlapBenchmark.Step step(String method) {
    var state = new OverlapBenchmark.Step();
    state.method = method;
    state.seq = "37";
    state.heads = 4;
    state.dim = 16;
    state.linkMillis = 5;
    state.setUp();
    new OverlapBenchmark().bothLinks(state, new OverlapBenchmark.BlockedTimes());
    return state;
  }
}
