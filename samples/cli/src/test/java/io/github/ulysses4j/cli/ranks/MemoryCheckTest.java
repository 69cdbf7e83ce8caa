package io.github.ulysses4j.cli.ranks;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.List;
import org.junit.jupiter.api.Test;

class MemoryCheckTest {
  @Test
  void countsOnlyAHostsOwnRanksAgainstItsMemory() {
    var onA = new MemoryCheck.RankMemory(600, "a", 1000, "", 0, 0);
    var onB = new MemoryCheck.RankMemory(600, "b", 1000, "", 0, 0);
    MemoryCheck.check(List.of(onA, onB), Long.MAX_VALUE, "");
    assertThatThrownBy(() -> MemoryCheck.check(List.of(onA, onB, onB), Long.MAX_VALUE, ""))
        .hasMessageContaining("on 2 ranks of b, but 1000 B is available");
  }
}
