package io.github.ulysses4j.gpucheck;

import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class TimeBudgetTest {
  private final AtomicLong clock = new AtomicLong();

  @ParameterizedTest
  @ValueSource(ints = {1, 5, 20, 60})
  void everyStepGetsTimeWithinTheTotalEvenIfAllHang(int steps) {
    var budget = new TimeBudget(clock::get, Duration.ofMinutes(8), null);
    spend(budget.forSurvey());
    for (int later = steps - 1; later >= 0; later--) {
      assertThat(spend(budget.forStep(later))).isGreaterThan(Duration.ofSeconds(5));
    }
    for (int timing = 0; timing < 30; timing++) {
      spend(budget.limit(Duration.ofSeconds(25)));
    }
    assertThat(budget.elapsed()).isLessThan(Duration.ofMinutes(8));
    assertThat(budget.limit(Duration.ofSeconds(25)).isPositive()).isFalse();
  }

  @Test
  void theEmulatorKeepsOnlyTheUsersLimits() {
    var unlimited = new TimeBudget(clock::get, null, null);
    var limited = new TimeBudget(clock::get, null, Duration.ofSeconds(7));
    var total = new TimeBudget(clock::get, Duration.ofHours(2), null);
    unlimited.relaxForEmulator();
    limited.relaxForEmulator();
    total.relaxForEmulator();
    spend(Duration.ofHours(3));
    assertThat(unlimited.forStep(9)).hasHours(1);
    assertThat(limited.forStep(9)).hasSeconds(7);
    assertThat(total.forStep(9)).isNegative();
  }

  private Duration spend(Duration time) {
    clock.addAndGet(time.toNanos());
    return time;
  }
}
