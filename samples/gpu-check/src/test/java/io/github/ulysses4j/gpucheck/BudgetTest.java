package io.github.ulysses4j.gpucheck;

import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class BudgetTest {
  private final AtomicLong clock = new AtomicLong();

  @ParameterizedTest
  @ValueSource(ints = {1, 5, 20, 60})
  void everySuiteGetsATurnWithinEightMinutesThoughAllHang(int suites) {
    var budget = new Budget(clock::get, null);
    spend(budget.forSurvey());
    for (int later = suites - 1; later >= 0; later--) {
      assertThat(spend(budget.forSuite(later, true))).isGreaterThan(Duration.ofSeconds(5));
    }
    assertThat(spend(budget.forTiming())).isGreaterThan(Duration.ofSeconds(30));
    for (int timing = 1; timing < 6; timing++) {
      spend(budget.forTiming());
    }
    assertThat(budget.elapsed()).isLessThan(Duration.ofMinutes(8));
  }

  @Test
  void theEmulatorHasNoTotalButKeepsTheUsersLimit() {
    var lifted = new Budget(clock::get, null);
    var limited = new Budget(clock::get, Duration.ofSeconds(7));
    lifted.lift();
    limited.lift();
    spend(Duration.ofHours(3));
    assertThat(lifted.forSuite(9, false)).hasHours(1);
    assertThat(limited.forSuite(9, false)).hasSeconds(7);
  }

  private Duration spend(Duration time) {
    clock.addAndGet(time.toNanos());
    return time;
  }
}
