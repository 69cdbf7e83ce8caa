package io.github.ulysses4j.jmh.parallel;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.bindings.mpi.MpiFamily;
import io.github.ulysses4j.bindings.testing.Mpirun;
import io.github.ulysses4j.jmh.report.BenchmarkReport;
import io.github.ulysses4j.jmh.report.Timing;
import io.github.ulysses4j.jmh.support.WrongResultException;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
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

  @Test
  void theTableSetsJavaBesideC() {
    var params = Map.of("mpirun", "mpirun", "processes", "2", "bytes", "256M");
    var timings =
        List.of(
            new Timing("MpiBenchmark.fromJava", params, 0.05),
            new Timing("MpiBenchmark.fromC", params, 0.04));
    assertThat(new BenchmarkReport(timings).render()).contains("50.0", "40.0", "5.37", "80%");
  }
}
