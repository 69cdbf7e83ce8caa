package io.github.ulysses4j.cli.ranks;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ThreadBudgetTest {
  @ParameterizedTest
  @CsvSource({
    "32, 32, 4, , 8, false", // unbound
    "16, 32, 4, , 8, false", // two to a socket
    "2, 2, 4, , 1, false",
    "1, 2, 2, , 1, false",
    "1, 32, 2, , 1, true", // bound to a core
    "1, 32, 2, 1, 1, false",
    "8, 32, 4, 16, 8, true"
  })
  void processesShareAHostsProcessors(
      int own, int shared, int processes, Integer asked, int byDefault, boolean warns) {
    var cores = new ThreadBudget(own, shared, processes);
    assertThat(cores.defaultThreads()).isEqualTo(byDefault);
    assertThat(cores.warning(asked).isPresent()).isEqualTo(warns);
  }
}
