package io.github.ulysses4j.cli.attend;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.List;
import org.junit.jupiter.api.Test;

class MemoryPlanTest {
  @Test
  void countsOnlyAHostsOwnRanksAgainstItsMemory() {
    var onA = new MemoryPlan.Need(600, "a", 1000, "", 0, 0);
    var onB = new MemoryPlan.Need(600, "b", 1000, "", 0, 0);
    MemoryPlan.check(List.of(onA, onB), Long.MAX_VALUE, "");
    assertThatThrownBy(() -> MemoryPlan.check(List.of(onA, onB, onB), Long.MAX_VALUE, ""))
        .hasMessageContaining("on 2 ranks of b, but 1000 B is available");
  }
}
