package io.github.ulysses4j.jmh.cpu;

import static org.assertj.core.api.Assertions.assertThatCode;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.jmh.support.WrongResultException;
import io.github.ulysses4j.memory.DType;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class MatmulBenchmarkTest {
  @ParameterizedTest
  @EnumSource
  void checkPassesTheProductAndFindsOneThatNeverRan(MatmulBenchmark.Product product) {
    MatmulBenchmark ran = prepared(product);
    var _ = ran.multiply();

    assertThatCode(ran::checkAndClose).doesNotThrowAnyException();
    assertThatThrownBy(prepared(product)::checkAndClose).isInstanceOf(WrongResultException.class);
  }

  private static MatmulBenchmark prepared(MatmulBenchmark.Product product) {
    var benchmark = new MatmulBenchmark();
    benchmark.product = product;
    benchmark.dtype = DType.BF16;
    benchmark.layer = "9x20x7";
    benchmark.setUp();
    return benchmark;
  }
}
