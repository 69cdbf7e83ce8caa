package io.github.ulysses4j.jmh.cpu;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.jmh.support.WrongResultException;
import org.junit.jupiter.api.Test;

class DowncallBenchmarkTest {
  @Test
  void downcallAgreesWithJavaAndPassesTheCheckOnlyOnceItHasRun() throws Throwable {
    var benchmark = new DowncallBenchmark();
    assertThatThrownBy(benchmark::check).isInstanceOf(WrongResultException.class);
    assertThat(benchmark.downcall()).isEqualTo(benchmark.inJava());
    benchmark.check();
  }
}
