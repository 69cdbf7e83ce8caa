package io.github.ulysses4j.jmh.parallel;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.bindings.mpi.MpiFamily;
import io.github.ulysses4j.bindings.testing.Mpirun;
import io.github.ulysses4j.jmh.support.WrongResultException;
import java.util.List;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.condition.EnabledIfSystemProperty;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class MpiBenchmarkTest {
  @ParameterizedTest
  @EnumSource
  @Timeout(120)
  @EnabledIfSystemProperty(named = "ulysses4j.test.long", matches = "true")
  void bothJobsDeliverAndNoticeWhenNothingWasDelivered(MpiFamily family) throws Exception {
    for (var job : List.of(new MpiBenchmark.JavaJob(), new MpiBenchmark.CJob())) {
      job.mpirun = Mpirun.of(family).program().toString().replace(".hydra", "");
      job.processes = 2;
      job.bytes = "16K";
      job.setUp();
      try {
        assertThatThrownBy(() -> job.command('c'))
            .isInstanceOf(WrongResultException.class)
            .hasMessageContaining("4096");
        job.command('r');
      } finally {
        job.tearDown();
      }
    }
  }
}
