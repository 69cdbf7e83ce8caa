package io.github.ulysses4j.jmh.parallel;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class CollectiveBenchmarkTest {
  private final CollectiveBenchmark benchmark = new CollectiveBenchmark();

  @ParameterizedTest
  @EnumSource
  void collectiveDeliversItsFormula(CollectiveCase collective) {
    var state = onRanks(collective, "6K");
    benchmark.collective(state);
    benchmark.collective(state);
    state.checkAndClose();
  }

  @ParameterizedTest
  @EnumSource
  void copyDeliversItsFormula(CollectiveCase collective) {
    var state = plainCopy(collective);
    benchmark.copy(state);
    state.checkAndClose();
  }

  @Test
  void barrierHoldsEveryRank() {
    var state = new CollectiveBenchmark.Idle();
    state.setUp();
    benchmark.barrier(state);
    benchmark.wake(state);
    state.checkAndClose();
  }

  @Test
  void checkFindsOneWrongElement() {
    var state = onRanks(CollectiveCase.STRIDED_ALL_TO_ALL, "6K");
    benchmark.collective(state);
    state.receives.get(3).set(new long[] {1535}, -1);
    assertThatThrownBy(state::checkAndClose)
        .hasMessageStartingWith("Element 1535 of the result on rank 3");
  }

  @Test
  void checkFindsACopyThatNeverRan() {
    assertThatThrownBy(plainCopy(CollectiveCase.BROADCAST)::checkAndClose)
        .hasMessageContaining("NaN");
  }

  @Test
  void refusesPartOfAToken() {
    assertThatThrownBy(() -> onRanks(CollectiveCase.EXCHANGE, "1K"))
        .hasMessageContaining("multiple of 2K");
  }

  private static CollectiveBenchmark.OnRanks onRanks(CollectiveCase collective, String bytes) {
    var state = new CollectiveBenchmark.OnRanks();
    state.collective = collective;
    state.bytes = bytes;
    state.setUp();
    return state;
  }

  private static CollectiveBenchmark.PlainCopy plainCopy(CollectiveCase collective) {
    var state = new CollectiveBenchmark.PlainCopy();
    state.collective = collective;
    state.bytes = "6K";
    state.setUp();
    return state;
  }
}
